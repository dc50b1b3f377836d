"""Who may use the OCI mock: a user, a user's session, and a compute instance.

As a service, it is the instance's metadata server and the federation endpoint.
"""

import base64
import functools
import json
import time
import types
import uuid

import jwt
import oci
from cryptography.hazmat.primitives import hashes, serialization
from harness.confidential import new_secret, secret
from harness.keys import PKCS1, PKCS8, certificate_pem, certify, key_pem, rsa_key
from oci.auth.federation_client import AuthTokenRequestSigner

from . import oci_signatures as signatures
from .messages import Response, json_response, require
from .oci_signatures import authentic
from .service import Service

TENANCY = "ocid1.tenancy.oc1..dummy"
USER = "ocid1.user.oc1..dummy"
FINGERPRINT = ":".join(["ab"] * 16)
REGION = "us-phoenix-1"


@functools.cache
def _user_signer():
    key = key_pem(rsa_key("user"))
    return oci.Signer(TENANCY, USER, FINGERPRINT, None, private_key_content=key)


def _new_token():
    now = int(time.time())
    claims = {"iat": now, "exp": now + 1200, "jti": uuid.uuid4().hex, "tenant": TENANCY}
    return secret(jwt.encode(claims, rsa_key("identity"), "RS256"))


def _bare(certificate):
    return base64.b64encode(
        certificate.public_bytes(serialization.Encoding.DER)
    ).decode()


class OciService(Service):
    def worded(self, refusal):
        error = {"code": refusal.code, "message": refusal.message}
        return json_response(error, refusal.status, refusal.headers)


class OciIdentity(OciService):
    def __init__(self):
        super().__init__()
        self.session_token = _new_token()
        self.delegation_token = new_secret("obo")
        self.instance_keys = {}
        self.principals_seen = set()
        self.intermediate = certify("identity", "identity")
        units = ["opc-certtype:instance", f"opc-tenant:{TENANCY}"]
        self.leaf = certify("instance", "identity", units)

    def write_config(self, folder, form=PKCS8):
        """DEFAULT is the user; the other profiles inherit what they leave out."""
        folder.mkdir(exist_ok=True)
        for owner in ["user", "session", "stranger"]:
            (folder / f"{owner}.pem").write_text(key_pem(rsa_key(owner), form))
        (folder / "token").write_text(self.session_token)
        (folder / "config").write_text(
            f"[DEFAULT]\nuser={USER}\ntenancy={TENANCY}\nfingerprint={FINGERPRINT}\n"
            f"region={REGION}\nkey_file={folder}/user.pem\n\n"
            "# Another region, as the same user.\n[TOKYO]\nregion = ap-tokyo-1\n\n"
            f"[STRANGER]\nkey_file={folder}/stranger.pem\n\n"
            f"[SESSION]\nkey_file={folder}/session.pem\n"
            f"security_token_file={folder}/token\n"
        )
        return folder / "config"

    def instance_environment(self):
        return {
            "OCI_METADATA_BASE_URL": f"{self.url}/opc/v2",
            "OCI_SDK_AUTH_CLIENT_REGION_URL": self.url,
        }

    def authenticate(self, request):
        signatures.check_date_and_digest(request)
        fields = signatures.signature_fields(request.headers["Authorization"])
        token = fields.get("keyId", "").removeprefix("ST$")
        if token in self.instance_keys:
            authentic(fields["keyId"] == f"ST${token}", "the keyId lacks ST$")
            delegated = request.headers["opc-obo-token"]
            authentic(delegated in (None, self.delegation_token), "wrong opc-obo-token")
            extra = ["opc-obo-token"] if delegated else []
            signatures.check_against_public_key(
                request, self.instance_keys[token], extra
            )
            principal = "instance_obo_user" if delegated else "instance_principal"
        elif token == self.session_token:
            signer = oci.auth.signers.SecurityTokenSigner(token, rsa_key("session"))
            signatures.check_against_signer(request, signer)
            principal = "security_token"
        else:
            signatures.check_against_signer(request, _user_signer())
            principal = "user_principal"
        self.principals_seen.add(principal)

    def handle(self, request):
        if (request.method, request.path) == ("POST", "/v1/x509"):
            return self._federate(request)
        authentic(
            request.headers["Authorization"] == "Bearer Oracle", "not Bearer Oracle"
        )
        region_info = {
            "realmKey": "oc1",
            "realmDomainComponent": "oraclecloud.com",
            "regionKey": "PHX",
            "regionIdentifier": REGION,
        }
        text = {
            "/opc/v2/identity/cert.pem": certificate_pem(self.leaf),
            "/opc/v2/identity/key.pem": key_pem(rsa_key("instance"), PKCS1),
            "/opc/v2/identity/intermediate.pem": certificate_pem(self.intermediate),
            # The oldest regions answer with their short names.
            "/opc/v2/instance/region": "phx",
            "/opc/v2/instance/regionInfo": json.dumps(region_info),
        }.get(request.path.rstrip("/"))
        require(text and request.method == "GET", 404, "NotFound")
        return Response(200, text.encode())

    def _federate(self, request):
        signatures.check_date_and_digest(request)
        fingerprint = self.leaf.fingerprint(hashes.SHA1()).hex(":").upper()
        holder = types.SimpleNamespace(get_private_key=lambda: rsa_key("instance"))
        signer = AuthTokenRequestSigner(TENANCY, fingerprint, holder)
        signatures.check_against_signer(request, signer)
        details = json.loads(request.body)
        chain = [
            details.get("certificate"),
            *details.get("intermediateCertificates", []),
        ]
        authentic(chain == [_bare(self.leaf), _bare(self.intermediate)], "wrong chain")
        public_key = base64.b64decode(details["publicKey"], validate=True)
        token = _new_token()
        self.instance_keys[token] = serialization.load_der_public_key(public_key)
        return json_response({"token": token})
