"""A throwaway certificate authority."""

import subprocess
from pathlib import Path


class Authority:
    """It has signed `cert`, whose `key` serves a node or a client on loopback."""

    def __init__(self, home: Path, names: str = "DNS:localhost,IP:127.0.0.1") -> None:
        self.ca = home / "ca.crt"
        self.cert = home / "node.crt"
        self.key = home / "node.key"
        ca_key = home / "ca.key"
        home.mkdir(exist_ok=True)
        _make_certificate(self.ca, ca_key, f"Test authority {home.name}")
        _make_certificate(
            self.cert,
            self.key,
            "Test node",
            *("-CA", str(self.ca), "-CAkey", str(ca_key)),
            *("-addext", f"subjectAltName={names}"),
            *("-addext", "basicConstraints=CA:FALSE"),
        )

    def node_flags(self, *, mutual: bool = False) -> list[str]:
        """They put gRPC and replication under TLS, and leave `port` plain."""
        return [
            *("--grpc-tls", "yes", "--tls-auth-clients", "yes" if mutual else "no"),
            *("--tls-cert-file", str(self.cert), "--tls-key-file", str(self.key)),
            *("--tls-ca-cert-file", str(self.ca)),
        ]

    def url_query(self, *, mutual: bool = False) -> str:
        """What follows the ? of a lapses:// URL."""
        identity = f"&tls_cert={self.cert}&tls_key={self.key}" if mutual else ""
        return f"tls_ca={self.ca}{identity}"


def _make_certificate(cert: Path, key: Path, subject: str, *more: str) -> None:
    command = ["openssl", "req", "-x509", "-noenc", "-days", "2", "-subj", f"/CN={subject}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-out", str(cert), "-keyout", str(key), *more]
    subprocess.run(command, check=True, capture_output=True)
