"""Numbers such as -1 and 99, which may stand for "no rating" and would be the most extreme."""

import re
from itertools import product
from typing import NamedTuple

import numpy as np

from poe.io.studies.rating_cells import IS_RATING, NO_RATING, RatingCoding
from poe.support.checks import counted, listing

_MOST_CODES = 3  # At each end, as in 97, 98 and 99.
_OFTEN = 3  # A value that comes so many times is no stray one.
_MISSED = 8  # A gap that should hold so many ratings is empty by chance once in 3,000 times.
_ENDS_OF_SCALES = (1, 100)  # Honest ratings pile up here.
_USUAL_TOPS = (4, 5, 7, 10)  # Of scales in whole steps.
_MISSED_PAST_TOP = 3  # Less will do for a familiar code just past such a scale.
_FAMILIAR = re.compile(r"9*[89]|9+7|77+|88+")  # As surveys code "refused" and "do not know".
_SHORT_SCALE = 3  # A scale from -3 to 3 may have been used no lower than -1.


class _Tally(NamedTuple):
    """Distinct values in rising order, and how often each comes."""

    values: np.ndarray
    counts: np.ndarray

    def part(self, chosen: slice | np.ndarray) -> "_Tally":
        return _Tally(self.values[chosen], self.counts[chosen])

    def mirrored(self) -> "_Tally":
        return _Tally(-self.values[::-1], self.counts[::-1])


def refuse_codes(
    label: str, ratings: np.ndarray, coding: RatingCoding, *, higher_is_closer: bool
) -> None:
    """Refuse any value that looks like a code, unless the coding says that it is a rating."""
    # Infinity that was stated to be a rating is the largest float.
    tally = _Tally(*np.unique(ratings[np.abs(ratings) < np.finfo(float).max], return_counts=True))
    suspects = _beyond_gaps(tally)
    others = tally.part(~np.isin(tally.values, suspects))
    suspects += _stray_negatives(others, higher_is_closer)
    codes = [int(value) for value in sorted(suspects) if not coding.meaning(value)]
    if not codes:
        return
    scale = tally.values[~np.isin(tally.values, suspects)]
    n_coded = tally.counts[np.isin(tally.values, codes)].sum()
    raise ValueError(
        f"{label} has {counted(n_coded, 'rating')} of {listing(codes)}, and the others run from "
        f"{scale[0]:g} to {scale[-1]:g}. If that is a code for no rating, give "
        + coding.remedy(codes, NO_RATING)
        + ". If it is on the scale, give "
        + coding.remedy(codes, IS_RATING)
        + "."
    )


def _beyond_gaps(tally: _Tally) -> list[float]:
    """The most values, from either end or both, that stand apart from all the others."""
    size = len(tally.values)
    ends = product(range(_MOST_CODES + 1), repeat=2)
    for n_low, n_high in sorted(ends, key=sum, reverse=True):
        if size - n_low - n_high < 2:
            continue
        low = tally.part(slice(n_low))
        scale = tally.part(slice(n_low, size - n_high))
        high = tally.part(slice(size - n_high, size))
        low_passes = not n_low or _are_codes_above(scale.mirrored(), low.mirrored())
        if low_passes and (not n_high or _are_codes_above(scale, high)):
            return [*low.values, *high.values]
    return []


def _are_codes_above(scale: _Tally, codes: _Tally) -> bool:
    """A familiar code needs only a clear gap. Any other number must be far out, and come often."""
    if codes.values[0] <= 0 or not _are_whole(codes.values):
        return False
    gap = codes.values[0] - scale.values[-1]
    steps = np.diff(scale.values)
    n_coded = codes.counts.sum()
    n_empty_steps = gap / steps.max() - 1
    n_missed = n_empty_steps * np.sqrt(scale.counts[-1] * n_coded)
    is_usual_scale = scale.values[0] in (0, 1) and scale.values[-1] in _USUAL_TOPS
    if is_usual_scale and np.all(steps == 1) and all(map(_is_familiar, codes.values)):
        is_stray = n_empty_steps * n_coded < _OFTEN  # As a lone 9 may be, on a scale to 9.
        if n_missed >= _MISSED_PAST_TOP and not is_stray:
            return True
    if n_missed < _MISSED:
        return False
    span = np.ptp(scale.values)
    is_alone = len(codes.values) == 1
    if _is_familiar(codes.values[-1]):
        is_lone_nines = is_alone and set(str(int(codes.values[0]))) == {"9"}
        return bool(gap > (span / 4 if is_lone_nines else 3 * span))
    is_usual_end = codes.values[0] in _ENDS_OF_SCALES
    is_minority = _OFTEN <= n_coded <= scale.counts.sum()
    return bool(is_alone and is_minority and gap > 3 * span and not is_usual_end)


def _stray_negatives(tally: _Tally, higher_is_closer: bool) -> list[float]:
    """A scale with a negative side has several values there, and codes have one or two."""
    negatives = tally.part(tally.values < 0)
    scale = tally.values[tally.values >= 0]
    if len(scale) < 2 or not len(negatives.values) or not _are_whole(negatives.values):
        return []
    lowest = negatives.values[0]
    is_balanced = lowest == -scale[-1]
    is_short = higher_is_closer and scale[0] == 0 and max(-lowest, scale[-1]) <= _SHORT_SCALE
    if _are_whole(scale) and (is_balanced or is_short):
        return []
    are_familiar = all(value == -1 or _is_familiar(-value) for value in negatives.values)
    is_piled_up = len(negatives.values) == 1 and negatives.counts[0] >= _OFTEN
    return list(negatives.values) if are_familiar or is_piled_up else []


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.all(values == np.round(values)))


def _is_familiar(value: float) -> bool:
    return _FAMILIAR.fullmatch(str(int(value))) is not None
