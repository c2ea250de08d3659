"""A ready-built tc program with the shapes of its maps, which loads without the compiler."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from dataplane.bpf.maps import Block, Hashed, Map, PerCpu, Ring
from dataplane.bpf.programs import Kind, Point, Program
from dataplane.errors import LateenError

VERSION = 1


@dataclass
class Bundle:
    """Bytes are in hexadecimal."""

    name: str
    code: str
    #: Each map's class, and the arguments of its `create`.
    maps: dict[str, tuple[str, list[int]]]
    #: What the block `memory` starts with, as offsets and bytes.
    memory: list[tuple[int, str]]
    #: The block `post`, at ingress and at egress.
    posts: tuple[str, str]
    #: For each table's map, its fields' offsets in a value.
    fields: dict[str, dict[str, int]]

    def encoded(self) -> bytes:
        return json.dumps({"lateen": VERSION, "kind": "bundle"} | asdict(self)).encode()

    @classmethod
    def decode(cls, content: bytes, name: str) -> Self:
        try:
            fields = json.loads(content)
            if (fields.pop("lateen"), fields.pop("kind")) == (VERSION, "bundle"):
                return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise LateenError(f"{name} is not a program of format {VERSION}. Build it again.")

    def load(self) -> tuple[dict[str, Map], dict[Point, Program]]:
        kinds = {kind.__name__: kind.create for kind in (Block, Hashed, PerCpu, Ring)}
        maps: dict[str, Map] = {n: kinds[kind](n, *shape) for n, (kind, shape) in self.maps.items()}
        for offset, content in self.memory:
            _write(maps["memory"], offset, content)
        programs, code = {}, bytes.fromhex(self.code)
        for point, content in zip((Point.TC_INGRESS, Point.TC_EGRESS), self.posts, strict=True):
            _write(post := Block.create("post", len(content) // 2), 0, content)
            programs[point] = Program.load(self.name, code, maps | {"post": post}, Kind.TC)
        return maps, programs


def _write(block: Map, offset: int, content: str) -> None:
    assert isinstance(block, Block)
    block.memory.view[offset : offset + len(content) // 2] = bytes.fromhex(content)
