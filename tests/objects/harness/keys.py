"""Throwaway RSA keys and certificates."""

import datetime
import functools
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

from .confidential import secret

PKCS1 = serialization.PrivateFormat.TraditionalOpenSSL
PKCS8 = serialization.PrivateFormat.PKCS8


@functools.cache
def rsa_key(owner):
    """The same key for the same owner, since making one is slow."""
    return rsa.generate_private_key(65537, 2048)


def key_pem(key, form=PKCS8):
    plain = serialization.NoEncryption()
    text = key.private_bytes(serialization.Encoding.PEM, form, plain).decode()
    secret(text.splitlines()[10])
    return text


def certificate_pem(certificate):
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def certify(owner, issuer, units=()):
    """An authority's own certificate if `owner` is `issuer`, else one for 127.0.0.1."""

    def name(common, units=()):
        fields = [(NameOID.COMMON_NAME, common)]
        fields += [(NameOID.ORGANIZATIONAL_UNIT_NAME, unit) for unit in units]
        return x509.Name([x509.NameAttribute(*field) for field in fields])

    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = (
        x509.CertificateBuilder()
        .subject_name(name(owner, units))
        .issuer_name(name(issuer))
        .public_key(rsa_key(owner).public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(x509.BasicConstraints(owner == issuer, None), critical=True)
    )
    own_id = x509.SubjectKeyIdentifier.from_public_key(rsa_key(owner).public_key())
    builder = builder.add_extension(own_id, critical=False)
    if owner == issuer:
        signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
        builder = builder.add_extension(signs_certificates, critical=True)
    else:
        loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        issuer_key = rsa_key(issuer).public_key()
        for extension in [
            x509.SubjectAlternativeName([loopback]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key),
        ]:
            builder = builder.add_extension(extension, critical=False)
    return builder.sign(rsa_key(issuer), hashes.SHA256())


class Tls:
    """A private authority and a server certificate from it, as files."""

    def __init__(self, folder):
        self.authority = folder / "authority.pem"
        self.certificate = folder / "server.pem"
        self.key = folder / "server.key"
        self.authority.write_text(certificate_pem(certify("authority", "authority")))
        self.certificate.write_text(certificate_pem(certify("server", "authority")))
        self.key.write_text(key_pem(rsa_key("server")))

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context
