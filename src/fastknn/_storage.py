"""The stored form of a tree: its points, their schema and the build arguments. docs/storage.md has the format."""

import errno
import json
import os
import secrets
import shutil
import stat
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ._index import Table, make_table
from ._inputs.arrays import require_finite
from ._inputs.points import Schema, as_points
from ._results import Array

FORMAT_VERSION = 2
ARGUMENTS = {"metric", "p", "feature_weights", "boxsize", "algorithm", "split", "leaf_size", "missing"}

FilePath = str | os.PathLike[str]


class Stored(NamedTuple):
    points: Array
    schema: Schema
    arguments: dict[str, Any]

    @classmethod
    def of(cls, table: Table) -> "Stored":
        return cls(table.points(), table.schema, table.arguments)

    def build(self, workers: int | None = None) -> Table:
        return make_table(as_points(self.points)[0], self.schema, **self.arguments, workers=workers, was_stored=True)

    def header(self) -> dict[str, Any]:
        return {"format": "fastknn", "version": FORMAT_VERSION, **self.schema._asdict(), "arguments": self.arguments}


def from_header(header: Any, points: Array) -> Stored:
    if not isinstance(header, dict) or header.get("format") != "fastknn":
        raise ValueError("it does not hold a fastknn tree")
    if header["version"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has format version {header['version']}, and this fastknn reads up to {FORMAT_VERSION}; "
            "a newer fastknn may open it"
        )
    columns, arguments = header["columns"], header["arguments"]
    if header["version"] == 1:
        arguments = arguments | {"missing": "raise"}
        require_finite(as_points(points)[0], "points")
    names_fit = columns is None or (len(columns) == points.shape[1] and all(isinstance(c, str) for c in columns))
    if set(arguments) != ARGUMENTS or points.dtype.kind != "f" or not names_fit:
        raise ValueError("its header does not fit its points")
    return Stored(points, Schema(columns, header.get("unit")), arguments)


def _require_replaceable(path: FilePath) -> None:
    """A rename asks only the folder's permission, and replaces a pipe or a device as readily as a file."""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        code = errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL
        raise OSError(code, "save replaces only a regular file", os.fspath(path))
    is_read_only = not mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)  # root could write it all the same
    if is_read_only or not os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        raise PermissionError(errno.EACCES, "the file is not writable", os.fspath(path))


def _inherit_access(draft: Path, target: Path) -> None:
    old, new = target.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(draft, old.st_uid, old.st_gid)
        except PermissionError:
            raise PermissionError(errno.EPERM, "replacing the file would change its owner", str(target)) from None
    shutil.copystat(target, draft)  # with its access lists; writing then sets the time


def write(path: FilePath, stored: Stored) -> None:
    """Write beside the target and then rename, so that the old file stays whole until the new one is."""
    if replaces := os.path.exists(path):
        _require_replaceable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".fastknn-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if replaces:
                _inherit_access(draft, target)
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
