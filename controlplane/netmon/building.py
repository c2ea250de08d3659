"""Compiling the agent's hook, in a process of its own. The bundle goes to standard output."""

import mmap
import secrets
import sys

from dataplane import Settings
from dataplane.bpf.bundle import Bundle
from dataplane.bpf.programs import Kind
from dataplane.hooks import layout
from dataplane.hooks.compiling import compile_hook
from dataplane.loading import catalog


def build() -> Bundle:
    hook = catalog.installed(catalog.HOOKS, "workloads", "hook program")
    image = compile_hook(hook(Settings()), "tc", secrets.randbits(62)).image
    maps = {"memory": ("Block", [image.memory_size]), "samples": ("Ring", [mmap.PAGESIZE])}
    maps["scratch"], fields = ("PerCpu", [layout.SCRATCH_WORDS]), {}
    for number, table in enumerate(image.tables):
        maps[f"table{number}"] = "Hashed", [8 * table.key_words, 8 * table.format.words, table.size]
        fields[f"table{number}"] = {column.name: 8 * column.word for column in table.format.columns}
    egress = bytearray(layout.POST_SIZE)
    egress[layout.IS_OUTGOING] = 1
    memory = [(offset, content.hex()) for offset, content in image.initial.items()]
    posts = bytes(layout.POST_SIZE).hex(), egress.hex()
    return Bundle(image.name, image.code[Kind.TC].hex(), maps, memory, posts, fields)


if __name__ == "__main__":
    sys.stdout.buffer.write(build().encoded())
