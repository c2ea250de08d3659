"""The collector's and the agents' certificates, which the collector makes on its first start."""

import base64
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from controlplane.api.addresses import Tls
from controlplane.kubernetes.api import Api

#: Both come empty with the manifests, so the collector needs no right to make secrets.
COLLECTOR_SECRET, AGENT_SECRET = "lateen-collector-tls", "lateen-agent-tls"
FILES = ("tls.crt", "tls.key", "ca.crt")
_LIFETIME = timedelta(days=3650)

Identity = dict[str, bytes]


async def provide(api: Api, names: Sequence[str], folder: Path) -> Tls:
    """The collector's own, for these names. Secrets that someone else has filled are kept."""
    paths = [
        f"/api/v1/namespaces/{api.namespace}/secrets/{n}" for n in (COLLECTOR_SECRET, AGENT_SECRET)
    ]
    secrets = [await api.call("GET", path) for path in paths]
    if not all(secret.get("data", {}).get(file) for secret in secrets for file in FILES):
        for path, secret, identity in zip(paths, secrets, issue(names), strict=True):
            secret["data"] = {
                file: base64.b64encode(pem).decode() for file, pem in identity.items()
            }
            await api.call("PUT", path, secret)
    return store({file: base64.b64decode(secrets[0]["data"][file]) for file in FILES}, folder)


def store(identity: Identity, folder: Path) -> Tls:
    folder.mkdir(exist_ok=True)
    for file in FILES:
        with open(folder / file, "wb", opener=lambda p, flags: os.open(p, flags, 0o600)) as out:
            out.write(identity[file])
    return Tls(*(folder / file for file in FILES))


def issue(names: Sequence[str]) -> tuple[Identity, Identity]:
    """A server's and a client's. The authority's key is not kept, so it signs nothing else."""
    authority, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)

    def signed(
        name: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={n}") for n in ("lateen", name))
        validity = now - timedelta(days=1), now + _LIFETIME
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, *validity)
        for extension in extensions:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(authority, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def identity(name: str, use: x509.ObjectIdentifier, *more: x509.ExtensionType) -> Identity:
        key = ec.generate_private_key(ec.SECP256R1())
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        secret = key.private_bytes(*form, serialization.NoEncryption())
        own = signed(name, key, x509.ExtendedKeyUsage([use]), *more)
        return dict(zip(FILES, (own, secret, root), strict=True))

    root = signed("lateen", authority, x509.BasicConstraints(ca=True, path_length=0))
    known_as = x509.SubjectAlternativeName(map(_general_name, names))
    return (
        identity("lateen-collector", ExtendedKeyUsageOID.SERVER_AUTH, known_as),
        identity("lateen-agent", ExtendedKeyUsageOID.CLIENT_AUTH),
    )


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name)
