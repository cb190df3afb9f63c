"""What a command checks before its long work: that it can write its results, and lose nothing."""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from poe.cli import records
from poe.support.files import require_writable


def require_safe(
    folder: Path, names: Collection[str], inputs: list[Path], removed: Collection[str] = ()
) -> None:
    """``names`` are to be written in the folder, and those in ``removed`` taken out of it."""
    require_no_input(folder, [*names, *removed], inputs)
    require_writable(folder, names)


def require_no_input(folder: Path, names: Iterable[str], inputs: list[Path]) -> None:
    """Files are told apart as the system does it, so that no link or other spelling hides one."""
    targets = {_identity(folder / name): folder / name for name in names}
    targets.pop(None, None)
    if not targets:
        return
    for path in inputs:
        target = targets.get(_identity(path))
        if target is None:
            continue
        alias = "" if target == path else f", which is the same file as {target},"
        raise ValueError(
            f"{path}{alias} is an input, and would be replaced or removed. "
            "Write elsewhere with -o, or move it."
        )


def keep_others_files(stage: Path, folder: Path, ours: Collection[str]) -> None:
    """Give another name to each file that the stage would replace, unless a run left it so."""
    from poe.support.checks import warn

    names = sorted(path.relative_to(stage) for path in stage.rglob("*") if path.is_file())
    for name in names:
        old = folder / name
        is_ours = str(name) in ours and not records.is_edited(old)
        if is_ours or not old.is_file() or filecmp.cmp(old, stage / name, shallow=False):
            continue
        kept = _free_name(folder, name)
        shutil.copy2(old, stage / kept)
        warn(
            f"{old} was not written by poe-embed, or has been changed since. "
            f"It is kept as {kept.name}."
        )


def _free_name(folder: Path, name: Path) -> Path:
    """The first of map.kept.png, map.kept2.png and so on that the folder does not have."""
    kept = name.with_stem(f"{name.stem}.kept")
    number = 1
    while os.path.lexists(folder / kept):
        number += 1
        kept = name.with_stem(f"{name.stem}.kept{number}")
    return kept


def _identity(path: Path) -> tuple[int, int | str] | None:
    """The device and the file's number on it, or None if there is no such file."""
    # This also sees through "new/..", where the folder new is yet to be made.
    real = os.path.realpath(path)
    try:
        status = os.stat(real)
    except OSError:
        return None
    return status.st_dev, status.st_ino or real  # Some network drives number no files.
