"""What a command checks before its long work: that it can write its results, and will lose no input by it."""

import filecmp
import itertools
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


def keep_others_files(stage: Path, folder: Path, ours: Collection[str]) -> None:
    """Give each file that the stage would replace another name, unless it is as an earlier run left it."""
    from poe.support.checks import warn

    for name in sorted(path.relative_to(stage) for path in stage.rglob("*") if path.is_file()):
        old = folder / name
        is_ours = str(name) in ours and not records.is_edited(old)
        if not is_ours and old.is_file() and not filecmp.cmp(old, stage / name, shallow=False):
            others = (
                name.with_stem(f"{name.stem}.kept{number if number > 1 else ''}")
                for number in itertools.count(1)
            )
            kept = next(other for other in others if not os.path.lexists(folder / other))
            shutil.copy2(old, stage / kept)
            warn(
                f"{old} was not written by poe-embed, or has been changed since. It is kept as {kept.name}."
            )


def require_no_input(folder: Path, names: Iterable[str], inputs: list[Path]) -> None:
    """Files are told apart as the system does it, so that no link or other spelling hides one."""
    targets = {identity: folder / name for name in names if (identity := _identity(folder / name))}
    for path in inputs if targets else []:
        if (identity := _identity(path)) in targets:
            target = targets[identity]
            alias = "" if target == path else f", which is the same file as {target},"
            raise ValueError(
                f"{path}{alias} is an input, and would be replaced or removed. Write elsewhere with -o, or move it."
            )


def _identity(path: Path) -> tuple[int, int | str] | None:
    real = os.path.realpath(
        path
    )  # This also sees through "new/..", where the folder new is yet to be made.
    try:
        status = os.stat(real)
    except OSError:
        return None
    return status.st_dev, status.st_ino or real  # Some network drives number no files.
