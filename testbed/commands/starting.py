"""`lateen new` and `lateen examples`."""

import keyword
import re
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from controlplane.cli import display, options
from dataplane.errors import LateenError

_HERE = Path(__file__).parent


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as port_guard, or a path.")],
    as_json: options.Json = False,
) -> None:
    """Write a starting NF, and its test."""
    import importlib.util

    from dataplane.language import public

    folder, module = Path(name).parent, re.sub(r"[-\s]+", "_", Path(name).name.removesuffix(".py"))
    if not re.fullmatch(r"[A-Za-z]\w{0,62}", module, re.ASCII) or keyword.iskeyword(module):
        raise LateenError(f"`{name}` cannot name a Python module. Try a name such as port_guard.")
    if not (folder / f"{module}.py").exists() and importlib.util.find_spec(module):
        raise LateenError(f"Python has a module `{module}` already. Choose another name.")
    title = "".join(word[:1].upper() + word[1:] for word in module.split("_"))
    title += "Nf" * (
        title in (*public.__all__, "Harness", "IP", "UDP", "Seen") or keyword.iskeyword(title)
    )
    texts = (Template((_HERE / "templates" / each).read_text()) for each in ("nf.txt", "test.txt"))
    nf, test = (text.substitute(module=module, title=title).encode() for text in texts)
    paths = folder / f"{module}.py", folder / f"test_{module}.py"
    advice = f"Try: lateen replay {paths[0]}\nTest it: pytest {paths[1]}"
    _write({paths[0]: nf, paths[1]: test}, f"Wrote {paths[0]} and {paths[1]}\n{advice}", as_json)


def examples(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("examples"),
    as_json: options.Json = False,
) -> None:
    """Write out the manual's example NFs and settings."""
    found = sorted(filter(Path.is_file, (_HERE.parent / "examples").iterdir()))
    files = {folder / path.name: path.read_bytes() for path in found}
    _write(files, f"{len(files)} examples are in {folder}", as_json)


def _write(files: dict[Path, bytes], text: str, as_json: bool) -> None:
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise LateenError(f"{path} is there already, and stays as it is. Choose another name.")
    for path in (path for path in files if not path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[path])
    display.print_result({"files": list(map(str, files))} if as_json else text)
