"""The cluster's authority, made once, and the certificate that it signs for the broker."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from covey.local.files import write_private

AUTHORITY_LIFE = timedelta(days=30 * 365)
BROKER_LIFE = timedelta(days=10 * 365)
# Renewal happens only at a start, and a cluster may then stay up for years.
RENEW_WITHIN = timedelta(days=5 * 365)
_CLOCK_SKEW = timedelta(days=2)
_PEM = serialization.Encoding.PEM


def ensure(folder: Path, hosts: list[str], now: datetime | None = None) -> None:
    """Leave `authority.pem`, and a `broker.pem` that holds a key and is valid for `hosts`."""
    now = now or datetime.now(UTC)
    authority, signer = _authority(folder, now)
    names = x509.SubjectAlternativeName([_name(host) for host in sorted(set(hosts))])
    path = folder / "broker.pem"
    if path.exists():
        old = x509.load_pem_x509_certificate(path.read_bytes())
        same = all(
            old.extensions.get_extension_for_class(type(wanted)).value == wanted
            for wanted in (names, _signed_by(signer))
        )
        if same and old.not_valid_before_utc < now < old.not_valid_after_utc - RENEW_WITHIN:
            return
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft("covey broker", key, now, BROKER_LIFE)
        .issuer_name(authority.subject)
        .add_extension(names, critical=False)
        .add_extension(_signed_by(signer), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(signer, hashes.SHA256())
    )
    _save(path, certificate, key)


def _authority(folder: Path, now: datetime) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    path = folder / "authority.key"
    if not path.exists():
        new = ec.generate_private_key(ec.SECP256R1())
        unused = ("digital_signature", "content_commitment", "key_encipherment", "crl_sign")
        others = ("data_encipherment", "key_agreement", "encipher_only", "decipher_only")
        usage = x509.KeyUsage(key_cert_sign=True, **dict.fromkeys(unused + others, False))
        certificate = (
            _draft("covey", new, now, AUTHORITY_LIFE)
            .issuer_name(_subject("covey"))
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(new.public_key()), False)
            .sign(new, hashes.SHA256())
        )
        _save(path, certificate, new)
    certificate = x509.load_pem_x509_certificate(path.read_bytes())
    key = serialization.load_pem_private_key(path.read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    write_private(folder / "authority.pem", certificate.public_bytes(_PEM).decode())
    return certificate, key


def _draft(
    subject: str, key: ec.EllipticCurvePrivateKey, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        subject_name=_subject(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _CLOCK_SKEW,
        not_valid_after=now + life,
    )


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _signed_by(signer: ec.EllipticCurvePrivateKey) -> x509.AuthorityKeyIdentifier:
    return x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _save(path: Path, certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> None:
    """One file, so that a crash cannot part a certificate from its key."""
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_private(path, (certificate.public_bytes(_PEM) + secret).decode())
