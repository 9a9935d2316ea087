"""The stored form of a tree: its points, column names and build arguments. docs/storage.md describes the format."""

import json
import os
import secrets
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ._results import Array

FORMAT_VERSION = 1
ARGUMENTS = {"metric", "p", "feature_weights", "boxsize", "algorithm", "split", "leaf_size"}

FilePath = str | os.PathLike[str]


class Stored(NamedTuple):
    points: Array
    columns: list[str] | None
    arguments: dict[str, Any]

    def header(self) -> dict[str, Any]:
        return {"format": "fastknn", "version": FORMAT_VERSION, "columns": self.columns, "arguments": self.arguments}


def from_header(header: Any, points: Array) -> Stored:
    if not isinstance(header, dict) or header.get("format") != "fastknn":
        raise ValueError("it does not hold a fastknn tree")
    if header["version"] != FORMAT_VERSION:
        raise ValueError(
            f"it has format version {header['version']}, and this fastknn reads up to {FORMAT_VERSION}; "
            "a newer fastknn may open it"
        )
    columns = header["columns"]
    names_fit = columns is None or (len(columns) == points.shape[1] and all(isinstance(c, str) for c in columns))
    if set(header["arguments"]) != ARGUMENTS or points.dtype.kind != "f" or not names_fit:
        raise ValueError("its header does not fit its points")
    return Stored(points, columns, header["arguments"])


def write(path: FilePath, stored: Stored) -> None:
    """Write beside the target and then rename, so that the old file stays whole until the new one is."""
    target = Path(path).resolve()
    draft = target.with_name(f".fastknn-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            np.savez(file, header=np.frombuffer(json.dumps(stored.header()).encode(), np.uint8), points=stored.points)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """The claimed shape is checked before anything is allocated. Reading to the end verifies the checksum."""
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if member.tell() + np.prod(shape, dtype=object) * dtype.itemsize != archive.getinfo(member.name).file_size:
            raise ValueError(f"its {name} array has the wrong size")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def read(file: BinaryIO) -> Stored:
    with zipfile.ZipFile(file) as archive:
        return from_header(json.loads(_read_array(archive, "header").tobytes()), _read_array(archive, "points"))
