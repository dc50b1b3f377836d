"""Where workloads on AWS, Azure and Google Cloud get their short-lived credentials.

Each has an `environment` that points a client at it.
"""

import time
import urllib.parse

import jwt
from harness.confidential import new_secret, secret
from harness.keys import rsa_key

from .messages import Response, json_response, require, xml_response
from .service import Service


def _in_an_hour():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))


def _form(request):
    return request.query | dict(urllib.parse.parse_qsl(request.body.decode()))


class AwsSts(Service):
    role = "arn:aws:iam::123456789012:role/bench"

    def __init__(self, credentials):
        super().__init__()
        self.credentials = credentials
        self.identity_token = new_secret("oidc")

    def environment(self, folder):
        (folder / "identity-token").write_text(self.identity_token)
        return {
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(folder / "identity-token"),
            "AWS_ROLE_ARN": self.role,
            "AWS_ENDPOINT_URL_STS": self.url,
        }

    def handle(self, request):
        form = _form(request)
        action = form.get("Action"), form.get("Version")
        require(
            action == ("AssumeRoleWithWebIdentity", "2011-06-15"), 400, "InvalidAction"
        )
        require(form.get("RoleSessionName"), 400, "ValidationError")
        require(form.get("RoleArn") == self.role, 403, "AccessDenied")
        token = form.get("WebIdentityToken")
        require(
            token == self.identity_token, 400, "InvalidIdentityToken", f"bad {token}"
        )
        granted = self.credentials | {"Expiration": _in_an_hour()}
        text = "".join(f"<{name}>{value}</{name}>" for name, value in granted.items())
        result = "AssumeRoleWithWebIdentityResult"
        text = f"<{result}><Credentials>{text}</Credentials></{result}>"
        return xml_response("AssumeRoleWithWebIdentityResponse", text)


class AwsInstanceMetadata(Service):
    """IMDSv2 only: every read needs a session token."""

    def __init__(self, credentials):
        super().__init__()
        self.credentials = credentials
        self.session = new_secret("imds")

    def environment(self):
        return {
            "AWS_EC2_METADATA_DISABLED": "false",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
        }

    def handle(self, request):
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            lifetime = request.headers["X-aws-ec2-metadata-token-ttl-seconds"]
            require(1 <= int(lifetime or 0) <= 21600, 400, "BadRequest")
            return Response(200, self.session.encode())
        session = request.headers["X-aws-ec2-metadata-token"]
        require(session == self.session, 401, "Unauthorized")
        roles = "/latest/meta-data/iam/security-credentials/"
        if request.path == roles:
            return Response(200, b"bench")
        require(request.path == f"{roles}bench", 404, "NotFound")
        granted = {"Code": "Success", "Expiration": _in_an_hour(), **self.credentials}
        granted["Token"] = granted.pop("SessionToken")
        return json_response(granted)


class AzureAuthority(Service):
    """Exchanges a federated token for one that Azurite's OAuth mode accepts."""

    tenant = "11111111-1111-1111-1111-111111111111"
    client = "22222222-2222-2222-2222-222222222222"

    def __init__(self):
        super().__init__()
        self.assertion = new_secret("federated")

    def environment(self, folder):
        (folder / "federated-token").write_text(self.assertion)
        return {
            "AZURE_FEDERATED_TOKEN_FILE": str(folder / "federated-token"),
            "AZURE_CLIENT_ID": self.client,
            "AZURE_TENANT_ID": self.tenant,
            # The workload identity webhook sets it with this slash.
            "AZURE_AUTHORITY_HOST": f"{self.url}/",
        }

    def expected_form(self):
        return {
            "grant_type": "client_credentials",
            "scope": "https://storage.azure.com/.default",
            "client_id": self.client,
            "client_assertion": self.assertion,
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        }

    def handle(self, request):
        route = request.method, request.path
        require(route == ("POST", f"/{self.tenant}/oauth2/v2.0/token"), 404, "NotFound")
        form = _form(request)
        for name, expected in self.expected_form().items():
            require(form.get(name) == expected, 400, "invalid_request", f"wrong {name}")
        now = int(time.time())
        claims = {"iat": now - 60, "nbf": now - 60, "exp": now + 3600}
        claims["aud"] = "https://storage.azure.com"
        claims["iss"] = f"https://sts.windows.net/{self.tenant}/"
        token = secret(jwt.encode(claims, rsa_key("identity"), "RS256"))
        return _bearer(token)


class GoogleMetadata(Service):
    def __init__(self, access_token):
        super().__init__()
        self.access_token = access_token

    def environment(self):
        return {"GCE_METADATA_HOST": self.host, "GCE_METADATA_IP": self.host}

    def handle(self, request):
        require(request.headers["Metadata-Flavor"] == "Google", 403, "Forbidden")
        token_path = "/computeMetadata/v1/instance/service-accounts/default/token"
        require((request.method, request.path) == ("GET", token_path), 404, "NotFound")
        return _bearer(self.access_token)


def _bearer(token):
    return json_response(
        {"access_token": token, "token_type": "Bearer", "expires_in": 3599}
    )
