"""The C preprocessor's part, with each line of its output traced to its file."""

import io
import logging
import os
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from pcpp import Preprocessor

from dataplane.compiler.sources import CompileError, Location, remember
from dataplane.errors import LateenError

#: Of all files together, each time that it is included.
MAX_SOURCE_BYTES = 2 << 20
MAX_INCLUDE_DEPTH = 32
#: The tokens that macros may give, those of nested ones counted at each level.
MAX_EXPANSION = 200_000
BUILT_IN = Path(__file__).with_name("include")
_OTHER_ARCHITECTURES = ("psa", "pna", "tna", "t2na", "ebpf_model", "ubpf_model", "xdp_model")


class Preprocessed(NamedTuple):
    text: str
    #: Where each of its lines comes from.
    origins: list[Location]
    #: The user's own files, with the program's first.
    files: list[Path]


def preprocess(path: Path) -> Preprocessed:
    # As with a C compiler, a link's includes lie beside the link.
    path = Path(os.path.abspath(path))  # noqa: PTH100
    reader, lines, origins = _Reader(path), list[list[str]](), list[Location]()
    try:
        reader.parse(reader.read(path), str(path))
        while token := reader.token():
            if (place := (token.source, token.lineno)) != (origins[-1][:2] if origins else None):
                lines.append([])
                origins.append(Location(*place))
            lines[-1].append("" if token.type == "CPP_LINECONT" else token.value.replace("\n", " "))
    except OSError as error:
        raise LateenError(f"{path}: {error.strerror}") from None
    except RecursionError:
        reader.refuse("macros nest too deeply")
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError):
        # pcpp meets some malformed directives with these.
        reader.refuse("this directive is malformed")
    return Preprocessed("\n".join(map("".join, lines)), origins, [*reader.files])


class _Reader(Preprocessor):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        self._at, self._size, self._expansion = Location(str(path), 1), 0, 0
        super().__init__()
        self.files: dict[Path, None] = {}
        # Otherwise it would write paths as from the current folder.
        self.rewrite_paths: list[object] = []
        self.auto_pragma_once_enabled = False
        self.add_path(str(path.parent))
        self.define("__TARGET_BMV2__ 1")

    def refuse(self, problem: str, remedy: str = "") -> NoReturn:
        raise CompileError(self._at, problem, remedy) from None

    def read(self, path: Path) -> str:
        with path.open("rb") as file:
            content = file.read(MAX_SOURCE_BYTES + 1)
        self._size += len(content)
        if self._size > MAX_SOURCE_BYTES:
            self.refuse(f"a program has at most {MAX_SOURCE_BYTES >> 20} MiB, with its includes")
        if b"\0" in content:
            raise LateenError(f"{path} is not text in UTF-8")
        text = "\n".join(content.decode("utf-8-sig", "replace").splitlines())
        remember(str(path), text)
        self.files |= {} if self.files and path.parent == BUILT_IN else {path: None}
        return text

    def include(self, tokens: list[Any], original_line: Any) -> Any:
        name = os.path.basename("".join(token.value for token in tokens).strip('<>" '))  # noqa: PTH119
        if name in ("core.p4", "v1model.p4"):
            if str(path := BUILT_IN / name) in self.include_once:
                return iter(())
            return self.parsegen(self.read(path), name, str(path))
        if tokens and tokens[0].value == "<" and name.removesuffix(".p4") in _OTHER_ARCHITECTURES:
            architecture = name.removesuffix(".p4")
            self.refuse(f"the architecture {architecture} is not supported", "Use v1model.")
        if self.include_depth > MAX_INCLUDE_DEPTH:
            self.refuse(f"includes nest more than {MAX_INCLUDE_DEPTH} deep")
        return super().include(tokens, original_line)

    def expand_macros(self, tokens: list[Any], expanding_from: list[str] = []) -> Any:  # noqa: B006
        self._expansion += len(tokens) * bool(expanding_from)
        if self._expansion > MAX_EXPANSION:
            self.refuse(f"`{expanding_from[0]}` expands to more than {MAX_EXPANSION:,} tokens")
        return super().expand_macros(tokens, expanding_from)

    def on_file_open(self, is_system_include: bool, includepath: str) -> io.StringIO:
        if not Path(includepath).is_file():
            raise FileNotFoundError
        return io.StringIO(self.read(Path(includepath)))

    def on_error(self, file: str, line: int, msg: str) -> NoReturn:
        raise CompileError(Location(file, line), f"{msg[:1].lower()}{msg[1:200]}")

    def on_directive_handle(self, directive: Any, *others: Any) -> Any:
        self._at = Location(directive.source, directive.lineno)
        return super().on_directive_handle(directive, *others)

    def on_directive_unknown(self, directive: Any, toks: list[Any], *others: Any) -> bool:
        text = "".join(token.value for token in toks).strip()
        if directive.value == "warning":
            logging.getLogger("lateen").warning("%s: %s", self._at, text)
        elif directive.value == "error":
            self.refuse(text or "#error")
        elif directive.value not in ("line", "pragma") and not directive.value.isdecimal():
            self.refuse(f"there is no directive `#{directive.value}`")
        return True
