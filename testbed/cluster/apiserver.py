"""etcd and kube-apiserver in a lab's host, with Lateen's manifests applied."""

import json
import secrets
import shutil
import ssl
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import httpx2

from controlplane.kubernetes import certificates
from controlplane.kubernetes.api import Object
from dataplane import LateenError
from testbed.cluster import services
from testbed.lab.namespaces import Host

MANIFESTS = Path(__file__).parents[2] / "packaging" / "kubernetes"
PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
_PORT, _TIMEOUT = 6443, 120


def is_available() -> bool:
    return MANIFESTS.is_dir() and all(map(shutil.which, PROGRAMS))


class ApiServer:
    """It starts at once. `wait` for it before anything else. `options` replace the usual ones."""

    def __init__(
        self, host: Host, address: str, folder: Path, options: Mapping[str, str] = {}
    ) -> None:
        self.host, self._address, self._folder, self._options = host, address, folder, options
        identity = certificates.issue([address, services.API_ADDRESS])[0]
        self.tls = certificates.store(identity, folder / "apiserver")
        self._url, token = f"https://{address}:{_PORT}", secrets.token_hex()
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        self.admin = self._write_kubeconfig("admin", token)
        self._client = httpx2.Client(
            base_url=self._url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=self.tls.ca),
            trust_env=False,
            timeout=30,
        )
        self.run(
            "etcd",
            [f"--data-dir={folder / 'etcd'}", "--heartbeat-interval=20", "--election-timeout=100"],
        )
        self.start()

    def start(self) -> None:
        options = {
            "etcd-servers": "http://127.0.0.1:2379",
            "bind-address": self._address,
            "secure-port": _PORT,
            "tls-cert-file": self.tls.cert,
            "tls-private-key-file": self.tls.key,
            "token-auth-file": self._folder / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": self._url,
            "service-account-key-file": self.tls.cert,
            "service-account-signing-key-file": self.tls.key,
            "service-cluster-ip-range": services.RANGES,
            # No controller manager gives a namespace its default account.
            "disable-admission-plugins": "ServiceAccount",
            "advertise-address": self._address,
            "endpoint-reconciler-type": "none",
            # The cache needs progress reports that etcd 3.4 may not send.
            "watch-cache": "false",
            **self._options,
        }
        self.process = self.run("kube-apiserver", [f"--{k}={v}" for k, v in options.items()])

    def wait(self) -> None:
        deadline = time.monotonic() + _TIMEOUT
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.HTTPError), self.host.entered():
                if self._client.get("/readyz").is_success:
                    return
            time.sleep(0.2)
        log = (self._folder / "kube-apiserver.log").read_text()
        raise LateenError(f"kube-apiserver did not start:\n{log[-1000:]}")

    def install(self) -> None:
        self.kubectl("apply", "-k", MANIFESTS, "--validate=false")

    def kubectl(self, *words: object, stdin: str = "") -> str:
        own = f"--kubeconfig={self.admin}", f"--cache-dir={self._folder / 'cache'}"
        return self.host.run(["env", "NO_PROXY=*", "kubectl", *own, *words], 60, stdin)

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        kind = "merge-patch+json" if method == "PATCH" else "json"
        with self.host.entered():
            answer = self._client.request(
                method, path, json=body, headers={"Content-Type": f"application/{kind}"}
            )
        if answer.is_error:
            raise LateenError(f"{method} {path}: {answer.text[:500]}")
        found: Object = answer.json()
        return found

    def register(self, item: Object) -> Object:
        """A node, a pod or a service, with the status that a kubelet would give it."""
        path = path_of(item)
        made = self.call("POST", path.rpartition("/")[0], item)
        return (
            self.call("PATCH", f"{path}/status", {"status": item["status"]})
            if "status" in item
            else made
        )

    def remove(self, item: Object) -> None:
        self.call("DELETE", path_of(item), {"gracePeriodSeconds": 0})

    def kubeconfig_of(self, account: str) -> Path:
        path = f"/api/v1/namespaces/lateen/serviceaccounts/{account}/token"
        granted = self.call("POST", path, {"spec": {"expirationSeconds": 86400}})
        return self._write_kubeconfig(account, granted["status"]["token"])

    def _write_kubeconfig(self, user: str, token: str) -> Path:
        parts = {
            "cluster": {"server": self._url, "certificate-authority": str(self.tls.ca)},
            "user": {"token": token},
            "context": {"cluster": "lab", "user": "lab", "namespace": "lateen"},
        }
        config = {f"{kind}s": [{"name": "lab", kind: part}] for kind, part in parts.items()}
        head = {"apiVersion": "v1", "kind": "Config", "current-context": "lab"}
        # Whole at once, since a process may be reading the last one.
        (path := self._folder / f"{user}.new").write_text(json.dumps(head | config))
        path = path.replace(path.with_suffix(".kubeconfig"))
        return path

    def run(self, program: str, options: Sequence[str]) -> "subprocess.Popen[bytes]":
        with (self._folder / f"{program}.log").open("ab") as log:
            return self.host.start([program, *options], stdout=log, stderr=log)


def path_of(item: Object) -> str:
    meta = item["metadata"]
    within = f"/namespaces/{meta['namespace']}" if "namespace" in meta else ""
    return f"/api/v1{within}/{item['kind'].lower()}s/{meta['name']}"
