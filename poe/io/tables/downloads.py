"""What tools and data repositories put beside the answers, as known by its name."""

import re
from collections.abc import Sequence
from pathlib import PurePath

_DESCRIPTIONS = (
    "metadata.json",  # JATOS.
    "manifest.txt",  # Dataverse.
    "dataset_description.json",  # Psych-DS.
    "directory_metadata.json",
    "file_metadata.json",
    "participants.tsv",  # BIDS.
    "participants.json",
    "dataset_info.json",  # Hugging Face.
    "state.json",
    "readme.txt",
    "license.txt",
)
# Psych-DS keeps an original as data/raw/NAME. It derives data/subject-NAME_data.csv from that, and
# a table for each nested column. Zenodo has no folders, and writes each slash as an underscore.
_ORIGINAL = re.compile(r"(?:(?:^|/)raw/|(?:^|/)data_raw_)([^/]+)\.\w+$")
_DERIVED = re.compile(r"(?:data_)?(?:subject-)?(.+?)(?:_measure-\w+)?_data\.[ct]sv")


def are_by_products(paths: Sequence[PurePath]) -> list[bool]:
    """Which files describe the others, or were derived from one of them."""
    originals = [_ORIGINAL.search(path.as_posix()) for path in paths]
    subjects = {_as_subject(original[1]) for original in originals if original}
    verdicts = []
    for path, original in zip(paths, originals):
        derived = None if original else _DERIVED.fullmatch(path.name)
        is_derived = derived is not None and _as_subject(derived[1]) in subjects
        verdicts.append(is_derived or path.name.lower() in _DESCRIPTIONS)
    return verdicts


def _as_subject(stem: str) -> str:
    """What is left of a name in that of a derived table."""
    return re.sub(r"[^a-zA-Z0-9]", "", stem).lower().removeprefix("subject")
