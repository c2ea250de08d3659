"""Lateen's two images, from its Dockerfile, on a base that needs no registry."""

import os
import ssl
from contextlib import ExitStack

from testbed.lab.namespaces import start
from tests.guests import debian
from tests.support.daemons import eventually
from tests.support.outside import ROOT, need_program

WHOLE, AGENT, BASE = (f"localhost/{name}:test" for name in ("lateen", "lateen-agent", "base"))


def build(folder):
    """Each goes into the folder as an archive. Return their sizes, by name."""
    for program in ("buildah", "debootstrap"):
        need_program(program)

    def buildah(*words):
        storage = f"--root={folder / 'storage'}", f"--runroot={folder / 'run'}"
        return debian.run("unshare", "--mount", "buildah", *storage, *words, cwd=ROOT)

    base = buildah("from", "scratch").strip()
    buildah("copy", base, debian.base_system(), "/")
    # pip must reach the same index as on this machine.
    buildah("copy", base, ssl.get_default_verify_paths().cafile, "/etc/pip.crt")
    index = (f"--env={k}={v}" for k, v in os.environ.items() if k == "PIP_INDEX_URL")
    usual = "--env=PATH=/usr/sbin:/usr/bin", "--env=PIP_CERT=/etc/pip.crt"
    buildah("config", *usual, *index, "--cmd=sleep infinity", base)
    buildah("commit", "--rm", base, BASE)
    recipe = "--file=packaging/Dockerfile", "--ignorefile=packaging/Dockerfile.dockerignore"
    options = "--layers", "--isolation=chroot", "--pull-never", f"--build-arg=BASE={BASE}"
    buildah("build", *recipe, *options, f"--tag={WHOLE}", ".")
    buildah("build", *recipe, *options, f"--tag={AGENT}", "--target=agent", ".")
    sizes = {}
    for number, image in enumerate((BASE, AGENT, WHOLE)):
        archive = folder / f"image{number}.tar"
        buildah("push", image, f"docker-archive:{archive}:{image}")
        sizes[image] = archive.stat().st_size
    return sizes


def disk_with(folder):
    """containerd's own folder, with those archives unpacked. A guest would take many minutes."""
    need_program("mke2fs")
    programs, root, disk = debian.node_programs() / "usr/bin", folder / "root", folder / "disk"
    unwanted = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
    (config := folder / "containerd.toml").write_text(f"version = 2\ndisabled_plugins = {unwanted}")
    address = f"--address={folder / 'sock'}"
    options = f"--config={config}", f"--root={root}", f"--state={folder / 'state'}", address
    with ExitStack() as cleanup:
        command = "unshare", "--mount", "--net", programs / "containerd", "--log-level=error"
        server = start([*command, *options], cleanup)
        eventually((folder / "sock").exists)
        for archive in sorted(folder.glob("*.tar")):
            debian.run(programs / "ctr", address, "--namespace=k8s.io", "images", "import", archive)
        server.terminate()
        server.wait()
    debian.run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "4G")
    return disk
