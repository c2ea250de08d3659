"""A graph whose nodes are to be classified."""

import math
import os
import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dataplane import LateenError

MAX_NODES, MAX_CLASSES = (1 << 31) - 1, 1 << 16
MASKS = ("train_mask", "val_mask", "test_mask")


@dataclass
class Graph:
    """The arrays have PyTorch Geometric's names. An edge carries its first node to its second."""

    edge_index: NDArray[Any]
    x: NDArray[Any]
    y: NDArray[Any]
    train_mask: NDArray[Any]
    val_mask: NDArray[Any]
    test_mask: NDArray[Any]

    def __post_init__(self) -> None:
        self.x = _features(np.asarray(self.x))
        self.edge_index = _edges(np.asarray(self.edge_index), len(self.x))
        for name in MASKS:
            setattr(self, name, _mask(name, np.asarray(getattr(self, name)), len(self.x)))
        self.y = _labels(np.asarray(self.y), self.train_mask | self.val_mask | self.test_mask)

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """From what `numpy.savez` writes."""
        try:
            return cls(**_arrays_in(Path(path), [each.name for each in fields(cls)]))
        except LateenError as error:
            raise LateenError(f"{path}: {error}") from None
        except OSError as error:
            raise LateenError(f"{path}: {error.strerror or error}") from None


def _arrays_in(path: Path, names: list[str]) -> dict[str, NDArray[Any]]:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise LateenError("it is not an .npz file, or it is cut short") from None
    with archive:
        members = {each.filename.lower().removesuffix(".npy"): each for each in archive.infolist()}
        if missing := [name for name in names if name not in members]:
            raise LateenError(f"it lacks `{'`, `'.join(missing)}`")
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if sum(members[name].file_size for name in names) > memory:
            raise LateenError("its arrays are larger than this machine's memory")
        return {name: _array_in(archive, members[name], name) for name in names}


def _array_in(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> NDArray[Any]:
    try:
        with archive.open(member) as file:
            return np.lib.format.read_array(file)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError, RuntimeError):
        raise LateenError(f"`{name}` is damaged, or is not an array of numbers") from None


def _features(x: NDArray[Any]) -> NDArray[np.float32]:
    if x.ndim != 2 or not x.size or len(x) > MAX_NODES or x.dtype.kind not in "biuf":
        raise LateenError(f"`x` needs a row of numbers for each node, but {_form(x)}")
    with np.errstate(over="ignore"):
        x = np.ascontiguousarray(x, np.float32)
    if not (is_finite := np.isfinite(x).all(axis=1)).all():
        raise LateenError(f"`x` has a NaN or an infinity for node {is_finite.argmin()}")
    return x


def _edges(edges: NDArray[Any], nodes: int) -> NDArray[np.int32]:
    if edges.ndim != 2 or len(edges) != 2 or not _is_whole(edges):
        raise LateenError(f"`edge_index` needs two rows of whole numbers, but {_form(edges)}")
    for end in (edges.min(initial=0), edges.max(initial=0)):
        if not 0 <= int(end) < nodes:
            raise LateenError(f"`edge_index` names node {end}, but `x` has nodes 0 to {nodes - 1}")
    return edges.astype(np.int32)


def _mask(name: str, mask: NDArray[Any], nodes: int) -> NDArray[np.bool_]:
    if not _is_column(mask, nodes) or not _is_whole(mask) or not np.isin(mask, (0, 1)).all():
        raise LateenError(
            f"`{name}` needs true or false for each of {nodes:,} nodes, but {_form(mask)}"
        )
    if name != "val_mask" and not mask.any():
        raise LateenError(f"`{name}` has no node")
    return mask.ravel().astype(np.bool_)


def _labels(y: NDArray[Any], is_used: NDArray[np.bool_]) -> NDArray[np.int64]:
    """A node that is in no mask may have any label, such as -1 or NaN."""
    if not _is_column(y, len(is_used)) or not _is_whole(used := y.ravel()[is_used]):
        raise LateenError(
            f"`y` needs a whole number for each of {len(is_used):,} nodes, but {_form(y)}"
        )
    for label in (used.min(), used.max()):
        if not 0 <= int(label) < MAX_CLASSES:
            raise LateenError(f"`y` has the class {label}. Classes are 0 to {MAX_CLASSES - 1:,}.")
    return np.where(is_used, y.ravel(), 0).astype(np.int64)


def _is_column(array: NDArray[Any], nodes: int) -> bool:
    return array.shape in ((nodes,), (nodes, 1))


def _is_whole(array: NDArray[Any]) -> bool:
    if array.dtype.kind == "f":
        return bool((np.abs(array) < math.inf).all() and (array == array.round()).all())
    return array.dtype.kind in "biu"


def _form(array: NDArray[Any]) -> str:
    return f"it is {array.dtype} of shape {array.shape}"
