"""Holds a request's signature against what the `oci` package makes of the same request."""

import base64
import email.utils
import hashlib
import re
import time
import types

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from requests.structures import CaseInsensitiveDict

from .messages import Refusal, require

BASE_HEADERS = ["date", "(request-target)", "host"]
BODY_HEADERS = ["content-length", "content-type", "x-content-sha256"]


def authentic(condition, reason):
    require(condition, 401, "NotAuthenticated", reason)


def signature_fields(authorization):
    authentic((authorization or "").startswith("Signature "), "no signature")
    return dict(re.findall(r'(\w+)="([^"]*)"', authorization))


def check_date_and_digest(request):
    date = email.utils.parsedate_tz(request.headers.get("date", ""))
    recent = date and abs(email.utils.mktime_tz(date) - time.time()) <= 300
    authentic(recent, "the date is missing, or over five minutes off")
    if request.method == "POST":
        digest = base64.b64encode(hashlib.sha256(request.body).digest()).decode()
        authentic(
            request.headers["x-content-sha256"] == digest, "wrong x-content-sha256"
        )


def check_against_signer(request, signer):
    """PKCS#1 v1.5 is deterministic, so the two signatures must be equal."""
    headers = CaseInsensitiveDict(request.headers.items())
    given = signature_fields(headers.pop("Authorization", None))
    again = types.SimpleNamespace(
        method=request.method,
        url=f"http://{headers['host']}{request.target}",
        path_url=request.target,
        headers=headers,
        body=request.body,
    )
    # The PUTs of objects and parts leave their bodies unsigned.
    signer(again, enforce_content_headers=request.method == "POST")
    for name, expected in signature_fields(again.headers["Authorization"]).items():
        hint = f", not {expected!r}" if name == "headers" else ""
        authentic(given.get(name) == expected, f"the signature's {name} differs{hint}")


def check_against_public_key(request, public_key, extra_headers):
    """For session keys, whose private half only the client has."""
    given = signature_fields(request.headers["Authorization"])
    names = BASE_HEADERS + extra_headers + BODY_HEADERS * (request.method == "POST")
    authentic(given.get("headers") == " ".join(names), f"must sign {names}")
    scheme = given.get("algorithm"), given.get("version")
    authentic(scheme == ("rsa-sha256", "1"), "wrong algorithm or version")
    values = {name: request.headers[name] for name in names}
    values["(request-target)"] = f"{request.method.lower()} {request.target}"
    text = "\n".join(f"{name}: {value}" for name, value in values.items())
    signature = base64.b64decode(given.get("signature", ""))
    try:
        public_key.verify(signature, text.encode(), padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature as error:
        raise Refusal(
            401, "NotAuthenticated", "not signed by the session key"
        ) from error
