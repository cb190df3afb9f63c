"""How every hot loop is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Reordered sums let loops use vector instructions. Infinities keep their meaning, unlike under
# fastmath=True.
_VECTORISED = {"reassoc", "contract", "arcp", "nsz"}


def compiled(
    *, vectorised: bool = False, inline: bool = False, brief: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function on first use, keep the result on disk, and release the GIL while it runs.

    The cache sees edits to a function's own file alone. After editing one that others call, delete
    ``__pycache__``. A ``brief`` one keeps the GIL, since taking it back from another thread would
    last longer than the function does.
    """
    options = {
        "nogil": not brief,
        # None is called from C, and each wrapper takes time to compile.
        "no_cfunc_wrapper": True,
        "error_model": "numpy",
        "fastmath": _VECTORISED if vectorised else False,
        "inline": "always" if inline else "never",
        # Otherwise a caller keeps a second copy of each callee, which rounds differently, and
        # whichever copy a process loads first serves all. A seed's result would then depend on the
        # cache, and on what had run before.
        "forceinline": True,
    }

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(function, cache=True, **options)
        except RuntimeError:  # Neither the install nor the user's cache folder can be written.
            return numba.njit(function, **options)

    return decorate
