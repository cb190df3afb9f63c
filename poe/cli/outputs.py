"""What a command checks before its long work: that it can write its results, and will lose no input by it."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from poe.support.files import require_writable


def require_safe(folder: Path, names: Collection[str], inputs: list[Path], removed: Collection[str] = ()) -> None:
    """``names`` are to be written in the folder, and those in ``removed`` taken out of it."""
    require_no_input(folder, [*names, *removed], inputs)
    require_writable(folder, names)


def require_ours(folder: Path, names: Iterable[str], ours: Collection[str]) -> None:
    """Refuse to replace a file that is not as an earlier run left it."""
    for path in (folder / name for name in names if name not in ours and (folder / name).exists()):
        raise ValueError(
            f"{path} would be replaced, but this command did not write it, or it has been changed since. "
            "Write elsewhere with -o, or move it."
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
    real = os.path.realpath(path)  # This also sees through "new/..", where the folder new is yet to be made.
    try:
        status = os.stat(real)
    except OSError:
        return None
    return status.st_dev, status.st_ino or real  # Some network drives number no files.
