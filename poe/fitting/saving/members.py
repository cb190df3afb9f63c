"""Read the members of a saved model without trusting the sizes that they claim."""

import json
import math
import zipfile
from typing import IO, Any

import numpy as np

from poe.support.checks import require_memory

HEAD = "model.json"
_JSON_GROWTH = 50  # The most memory that a byte of JSON takes once it is parsed and decoded.
# Models are written without compression. One that was zipped again may take this many bytes of
# memory, and this many more for each byte of the file. Deflate reaches 1,000 for each.
_ALLOWANCE = 2e8
_MOST_GROWTH = 200
_ENCRYPTED = 0x1  # A zip member's flag.
# zipfile unpacks the other methods without any bound, whatever size a member claims.
_SAFE_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Damaged(ValueError):
    """The file cannot be a model. The argument says why, in words for the user."""


class Members:
    """The JSON and the arrays of an open zip, which is ``file_size`` bytes long."""

    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        entries = archive.infolist()
        if any(entry.flag_bits & _ENCRYPTED for entry in entries):
            raise Damaged("it is encrypted")
        if any(entry.compress_type not in _SAFE_METHODS for entry in entries):
            raise Damaged("it is damaged, or compressed by a method other than deflate")
        self._archive = archive
        self._unread = {entry.filename: entry for entry in entries}
        self._unpacked = sum(entry.file_size for entry in entries)
        needed = self._unpacked + _JSON_GROWTH * self._unread[HEAD].file_size
        if needed > _ALLOWANCE + _MOST_GROWTH * file_size:
            raise Damaged(
                f"it is damaged, as its {file_size:,} bytes claim to unpack to {self._unpacked:,}"
            )
        require_memory(needed, f"Opening {archive.filename}", "Free some, or use a larger machine.")

    def head(self) -> Any:
        entry = self._unread.pop(HEAD)
        with self._archive.open(entry) as file:
            return json.loads(file.read(entry.file_size))

    def array(self, name: str) -> np.ndarray:
        """Each can be had once, so that a small file cannot fill the memory with copies."""
        entry = self._unread.pop(name)
        with self._archive.open(entry) as file:
            self._check_header(file, entry.file_size)
        with self._archive.open(entry) as file:  # Afresh, since a seek can turn the checksum off.
            return np.lib.format.read_array(file, allow_pickle=False)

    def _check_header(self, file: IO[bytes], member_size: int) -> None:
        if np.lib.format.read_magic(file) != (1, 0):  # Later ones may claim a header of gigabytes.
            raise Damaged("it is damaged, as an array has an unknown format")
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        # An exact fit also makes the read reach the member's end, which verifies its checksum.
        fits = math.prod(shape) * dtype.itemsize == member_size - file.tell()
        is_negative = any(side < 0 for side in shape)
        # An empty array fits whatever its other sides are.
        is_huge = math.prod(side for side in shape if side) > self._unpacked
        if not fits or is_negative or is_huge:
            raise Damaged("it is damaged, as an array claims a size that the file does not hold")
