"""Read the members of a saved model without trusting the sizes that they claim."""

import json
import math
import zipfile
from typing import Any

import numpy as np

from poe.support.checks import require_memory

_HEAD = "model.json"
_JSON_GROWTH = 50  # The most memory that a byte of JSON takes once it is parsed and decoded.
# Models are written without compression. One that was zipped again may take this much memory, in bytes and for each
# byte of the file. Deflate reaches 1,000 for each.
_ALLOWANCE, _MOST_GROWTH = 2e8, 200
_ENCRYPTED = 0x1  # A zip member's flag.


class Damaged(ValueError):
    """The file cannot be a model. The argument says why, in words for the user."""


class Members:
    """The JSON and the arrays of an open zip, which is ``file_size`` bytes long."""

    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        entries = archive.infolist()
        if any(entry.flag_bits & _ENCRYPTED for entry in entries):
            raise Damaged("it is encrypted")
        # zipfile unpacks the other methods without any bound, whatever size a member claims.
        if any(
            entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            for entry in entries
        ):
            raise Damaged("it is damaged, or compressed by a method other than deflate")
        self._archive, self._unread = archive, {entry.filename: entry for entry in entries}
        self._unpacked = sum(entry.file_size for entry in entries)
        needed = self._unpacked + _JSON_GROWTH * self._unread[_HEAD].file_size
        if needed > _ALLOWANCE + _MOST_GROWTH * file_size:
            raise Damaged(
                f"it is damaged, as its {file_size:,} bytes claim to unpack to {self._unpacked:,}"
            )
        require_memory(needed, f"Opening {archive.filename}", "Free some, or use a larger machine.")

    def head(self) -> Any:
        entry = self._unread.pop(_HEAD)
        with self._archive.open(entry) as file:
            return json.loads(file.read(entry.file_size))

    def array(self, name: str) -> np.ndarray:
        """Each can be had once, so that a small file cannot fill the memory with copies."""
        entry = self._unread.pop(name)
        with self._archive.open(entry) as file:
            if np.lib.format.read_magic(file) != (
                1,
                0,
            ):  # Later versions may claim a header of gigabytes.
                raise Damaged("it is damaged, as an array has an unknown format")
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            # An exact fit also makes the read reach the member's end, which is what verifies its checksum.
            fits = math.prod(shape) * dtype.itemsize == entry.file_size - file.tell()
            # An empty array fits whatever its other sides are.
            if (
                not fits
                or min(shape, default=0) < 0
                or math.prod(filter(None, shape)) > self._unpacked
            ):
                raise Damaged(
                    "it is damaged, as an array claims a size that the file does not hold"
                )
        with self._archive.open(entry) as file:  # Afresh, since a seek can turn the checksum off.
            return np.lib.format.read_array(file, allow_pickle=False)
