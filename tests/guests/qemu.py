"""Running one command in a guest, which sees this machine's files and can change none of them."""

import lzma
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from testbed.lab.namespaces import start
from tests.guests import debian
from tests.support.outside import ROOT, need_program

#: By architecture: the family that `lateen build` has for it, and the machine.
FAMILIES = {"amd64": "x86-64-v2", "arm64": "arm64"}
_MACHINES = {
    "amd64": ("qemu-system-x86_64 -machine q35 -cpu Nehalem", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -machine virt -cpu neoverse-n1", "ttyAMA0"),
}
_MODULES = "virtio_pci", "9pnet_virtio", "9p", "overlay"
_HOST_FILES = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
_ENDED = "the command ended with"
_INIT = """#!/busybox sh
set -e
/busybox mkdir /bin /host /changes /new
/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t tmpfs changes /changes
show() {{
    mkdir -p "/new$2" /changes/files$3 /changes/work$3
    mount -t overlay - "/new$2" \\
        -o "lowerdir=/host$1,upperdir=/changes/files$3,workdir=/changes/work$3"
}}
{mounts}
cd /new
mkdir -p proc sys dev
mount -t proc - proc; mount -t sysfs - sys; mount -t devtmpfs - dev
cp /busybox /command .
exec switch_root . /busybox sh /command
"""


def family_of(system):
    return FAMILIES[debian.SYSTEMS[system][0]]


def run(system, arguments, shared, *, devices=(), boot="", host=None, minutes=10):
    """Python with these arguments, in the checkout. Return its output, if it succeeds.

    It has the folder `shared` too, with Lateen's cache in `cache`.
    `devices` are further arguments for QEMU, and `boot` for the kernel. QEMU runs in `host`.
    """
    architecture = debian.SYSTEMS[system][0]
    machine, console = _MACHINES[architecture]
    for program in (machine.split()[0], "apt-get", "depmod", "busybox"):
        need_program(program)
    folder = debian.unpacked(system)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
        initramfs = _initramfs(Path(scratch), folder, system == "arm64", arguments, shared)
        command = [
            *machine.split(),
            *"-nodefaults -display none -serial stdio -no-reboot -smp 2 -m 6G".split(),
            *("-kernel", next(folder.glob("boot/vmlinuz-*")), "-initrd", initramfs),
            *("-append", f"console={console} quiet panic=-1 mitigations=off {boot}"),
            *("-virtfs", _HOST_FILES),
            *devices,
        ]
        with (log := Path(scratch, "console")).open("wb") as file:
            options = {"stdout": file, "stderr": subprocess.STDOUT}
            guest = host.start(command, **options) if host else start(command, cleanup, **options)
        try:
            guest.wait(60 * minutes)
        except subprocess.TimeoutExpired:
            guest.kill()
        output = log.read_text(errors="replace")
    print(output)
    assert f"{_ENDED} 0" in output, output[-6000:]
    return output


def _initramfs(scratch, folder, is_own_system, arguments, shared):
    (files := scratch / "files/modules").mkdir(parents=True)
    query = "modprobe", "-d", folder, "-S", debian.release_in(folder), "--show-depends", "-a"
    listed = subprocess.check_output([*query, *_MODULES], text=True).splitlines()
    paths = dict.fromkeys(Path(line.split()[1]) for line in listed if line.startswith("insmod"))
    for number, path in enumerate(paths):
        opener = lzma.open if path.suffix == ".xz" else open
        with opener(path, "rb") as module:
            (files / f"{number:02}.ko").write_bytes(module.read())
    files = files.parent
    shutil.copy(folder / "bin/busybox" if is_own_system else shutil.which("busybox"), files)
    # Each is a folder of this machine's, and its place in the guest.
    if is_own_system:
        shown = [(folder, "/"), (ROOT, ROOT), (shared, shared)]
    else:
        shown = [("/", "/"), (folder / "lib/modules", "/lib/modules")]
    mounts = (shlex.join(map(str, ("show", *pair, place))) for place, pair in enumerate(shown))
    (files / "init").write_text(_INIT.format(mounts="\n".join(mounts)))
    (files / "init").chmod(0o755)
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": ROOT, "HOME": "/root"}
    environment |= {"LATEEN_CACHE_DIR": shared / "cache"}
    python = "/usr/bin/python3.11" if is_own_system else sys.executable
    words = "/busybox", "env", *(f"{name}={value}" for name, value in environment.items()), python
    (files / "command").write_text(
        f"cd {shlex.quote(str(ROOT))}\n"
        f"{shlex.join(map(str, (*words, *arguments)))}\n"
        f'echo "{_ENDED} $?"\n'
        "/busybox reboot -f\n"
    )
    names = "".join(f"{path.relative_to(files)}\n" for path in sorted(files.rglob("*")))
    with (scratch / "initramfs").open("wb") as archive:
        command = "busybox", "cpio", "-o", "-H", "newc"
        subprocess.run(command, input=names.encode(), cwd=files, stdout=archive, check=True)
    return scratch / "initramfs"
