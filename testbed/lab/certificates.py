"""An authority of one's own, for daemons that talk over TCP."""

import subprocess
from pathlib import Path

from controlplane.client import Tls
from testbed.lab import programs

_REQUEST = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()


class Authority:
    def __init__(self, folder: Path, name: str = "ca") -> None:
        programs.require("openssl")
        self._folder = folder
        self._cert, self._key = self._make(name)

    def sign(self, name: str, address: str = "127.0.0.1") -> Tls:
        signer = "-CA", self._cert, "-CAkey", self._key, "-addext", "basicConstraints=CA:FALSE"
        return Tls(
            *self._make(name, *signer, "-addext", f"subjectAltName=IP:{address}"), self._cert
        )

    def _make(self, name: str, *options: str | Path) -> tuple[Path, Path]:
        cert, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        words = *_REQUEST, "-subj", f"/CN={name}", "-out", cert, "-keyout", key, *options
        subprocess.run(words, check=True, capture_output=True)
        return cert, key


def as_options(tls: Tls) -> tuple[str | Path, ...]:
    return "--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-ca", tls.ca
