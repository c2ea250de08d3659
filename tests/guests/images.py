"""Lateen's two images, from its Dockerfile, on a base that needs no registry."""

import os
import ssl

from tests.guests import debian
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
    buildah("config", "--env=PIP_CERT=/etc/pip.crt", *index, "--cmd=sleep infinity", base)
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
