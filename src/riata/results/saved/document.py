"""The file itself, and checked access to the values in it."""

import hashlib
import json
import math
import os
import secrets
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from riata._common.arrays import Array

FORMAT = "riata-model"
VERSION = 1
MAX_BYTES = 2**30  # parsing takes several times the file's size in memory
MAX_ENTRIES = 2**28  # of a vector that a file declares without listing it: 2 GB once it is made dense


class DamagedFileError(ValueError):
    """A value breaks the format. `riata.load` adds the file's name."""


def write_document(path: Any, content: dict[str, Any]) -> None:
    """Write beside the target and then rename, so that a reader finds the old file or the new one."""
    document = {"format": FORMAT, "version": VERSION, "written_by": f"riata {version('riata')}", **content}
    text = json.dumps(document | {"sha256": checksum(document)}, separators=(",", ":"), allow_nan=False)
    if len(text) >= MAX_BYTES:
        raise ValueError(f"this model takes {len(text):,} bytes to save, and the limit is {MAX_BYTES:,}")
    target = Path(path).resolve()
    temporary = target.with_name(f".riata-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.is_file():
                temporary.chmod(target.stat().st_mode)
            file.write(f"{text}\n".encode())
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def read_document(path: Any) -> "Field":
    """The file's content, if it is of a version that we know and as it was written."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise DamagedFileError(f"it is larger than any saved model, which has at most {MAX_BYTES:,} bytes")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"it is cut short, or is not JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DamagedFileError(f'it does not have "format": "{FORMAT}"')
    root = Field(document, "")
    if (found := root["version"].integer(1, math.inf)) > VERSION:
        raise ValueError(
            f"{os.fspath(path)} has format version {found}, which is newer than the version {VERSION} that "
            "this riata reads: upgrade riata"
        )
    recorded = root["sha256"].text()
    del document["sha256"]
    try:
        intact = checksum(document) == recorded
    except (ValueError, RecursionError):  # NaN or infinity, which are never written
        intact = False
    if not intact:
        raise DamagedFileError("it has been changed since it was saved, as its sha256 does not match")
    return root


def checksum(document: dict[str, Any]) -> str:
    """That of the values, so that indentation, line ends and the order of keys do not matter."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def describe_vector(values: Array) -> dict[str, Any]:
    """A flat vector: the entries that are not zero if they are under half, and otherwise all."""
    if values.size > MAX_ENTRIES:
        raise ValueError(f"a saved model has at most {MAX_ENTRIES:,} coefficients, not {values.size:,}")
    index = np.flatnonzero(values)
    if 2 * len(index) > values.size:
        return {"size": values.size, "index": None, "values": values.ravel().tolist()}
    return {"size": values.size, "index": index.tolist(), "values": values.ravel()[index].tolist()}


class StoredVector:
    """What `describe_vector` wrote. It takes no more memory than its entries until it is made `dense`."""

    def __init__(self, field: "Field", size: int) -> None:
        self.size = field["size"].integer(0, MAX_ENTRIES)
        if self.size != size:
            field["size"].refuse(f"{size}, to agree with the rest of the file")
        if field["index"].is_null:
            self.values = field["values"].numbers(size)
            self.index = np.arange(size)
        else:
            self.index = field["index"].positions(size)
            self.values = field["values"].numbers(len(self.index))

    def dense(self) -> Array:
        vector = np.zeros(self.size)
        vector[self.index] = self.values
        return vector


class Field:
    """A value of the file and its place there. Each method returns it as one type, or refuses it."""

    def __init__(self, value: Any, place: str) -> None:
        self.value = value
        self.place = place

    def refuse(self, wanted: str) -> NoReturn:
        raise DamagedFileError(f"{self.place or 'its content'} must be {wanted}")

    @property
    def is_null(self) -> bool:
        return self.value is None

    def __getitem__(self, key: str) -> "Field":
        if not isinstance(self.value, dict) or key not in self.value:
            self.refuse(f"an object with the key {key!r}")
        return Field(self.value[key], f"{self.place}.{key}".lstrip("."))

    def entries(self, length: int | None = None, minimum: int = 0) -> list["Field"]:
        return [Field(each, f"{self.place}[{i}]") for i, each in enumerate(self.listed(length, minimum))]

    def listed(self, length: int | None = None, minimum: int = 0) -> list[Any]:
        if not isinstance(self.value, list):
            self.refuse("a list")
        if length not in (None, len(self.value)) or len(self.value) < minimum:
            self.refuse(f"a list of {f'at least {minimum}' if length is None else length}")
        return self.value

    def text(self) -> str:
        return self.value if isinstance(self.value, str) else self.refuse("text")

    def choice(self, options: Collection[str]) -> str:
        return self.value if self.text() in options else self.refuse(f"one of {', '.join(options)}")

    def flag(self) -> bool:
        return self.value if isinstance(self.value, bool) else self.refuse("true or false")

    def integer(self, low: float, high: float) -> int:
        if type(self.value) is not int or not low <= self.value <= high:
            self.refuse(f"a whole number from {low}" + f" to {high}" * math.isfinite(high))
        return self.value

    def number(self, positive: bool = False) -> float:
        value = float(Field([self.value], self.place).numbers()[0])
        return value if value > 0 or not positive else self.refuse("positive")

    def numbers(self, length: int | None = None, minimum: int = 0) -> Array:
        values = self.listed(length, minimum)
        if not set(map(type, values)) <= {int, float, np.float64}:
            self.refuse("numeric")
        return np.array(values, dtype=float)

    def increasing(self, length: int | None = None, minimum: int = 0) -> Array:
        values = self.numbers(length, minimum)
        return values if (values[1:] > values[:-1]).all() else self.refuse("increasing")

    def positions(self, size: int) -> Array:
        values = self.increasing()
        if not ((values >= 0) & (values < size) & (values == np.floor(values))).all():
            self.refuse(f"whole numbers from 0 to {size - 1}")
        return values.astype(np.intp)

    def matrix(self, rows: int, columns: int) -> Array:
        """A flat list, a row after another."""
        return self.numbers(rows * columns).reshape(rows, columns)
