"""NFs from source text."""

import textwrap

from dataplane.loading import catalog


def load(folder, source, name="user_nf.py"):
    path = folder / name
    path.write_text("from dataplane import *\n" + textwrap.dedent(source))
    return catalog.find(str(path))


def with_body(folder, body, setup="pass"):
    """An NF whose `process` has this body, which starts on line 8 of its file."""
    template = (
        "class Pair(Record):\n    left: u16\n    right: u64\n"
        "class Subject(NetworkFunction):\n    def __init__(self, config): {}\n"
        "    def process(self, packet):\n{}"
    )
    return load(folder, template.format(setup, textwrap.indent(textwrap.dedent(body), " " * 8)))
