"""The tests of all the folds as one set of blocks, so that one calibration is quickly fitted."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from poe.answers.questions import SINGLE_PAIR, Block
from poe.compute.arrays import namespace, to_host
from poe.fitting.calibration import Calibration, OwnLapses, calibrate, calibrate_with_variances
from poe.fitting.map import Map
from poe.fitting.scoring import Scorer


class Calibrated(NamedTuple):
    """The calibration that suits some maps best, and each held-out question's log loss under it."""

    calibration: Calibration
    log_losses: np.ndarray


class _BlockOfFold(NamedTuple):
    fold: int
    number: int  # Among the blocks of that fold's scorer.


class JoinedTests:
    """The folds' blocks, with those of one kind and width joined into one.

    Item i of fold f becomes i * (number of folds) + f. The methods take a map for each fold.
    """

    def __init__(self, scorers: list[Scorer]) -> None:
        self.scorers = scorers
        sources_by_shape: dict[tuple[str, int], list[_BlockOfFold]] = defaultdict(list)
        for fold, scorer in enumerate(scorers):
            for number, block in enumerate(scorer.blocks):
                width = block.shown.shape[1]
                sources_by_shape[block.kind, width].append(_BlockOfFold(fold, number))
        self._sources = [sources_by_shape[shape] for shape in sorted(sources_by_shape)]
        self.blocks = [self._joined_block(sources) for sources in self._sources]
        self.weights = np.concatenate(self._join([scorer.weights for scorer in scorers]))

    def calibrated(
        self, maps: list[Map], start: Calibration | None, power: float | None
    ) -> Calibrated:
        """The log losses come fold by fold, in the order of each scorer's questions."""
        squares = self._squares(maps)
        lapses = self._lapses(maps)
        calibration = calibrate(
            self.blocks, squares, self.weights, start, power=power, lapses=lapses
        )
        by_fold = self._split(calibration.log_losses(self.blocks, squares, None, lapses))
        by_question = [scorer.by_question(losses) for scorer, losses in zip(self.scorers, by_fold)]
        return Calibrated(calibration, np.concatenate(by_question))

    def calibration_with_variances(
        self, maps: list[Map], start: Calibration, variances: list[np.ndarray]
    ) -> Calibration:
        """``variances`` has those of the items' places, for each fold."""
        return calibrate_with_variances(
            self.blocks,
            self._squares(maps),
            self.weights,
            start,
            variances=np.column_stack(variances).ravel(),
            dimension=maps[0].points.shape[1],
            lapses=self._lapses(maps),
        )

    def _squares(self, maps: list[Map]) -> list[np.ndarray]:
        """For each block, its squared distances in units of the radius."""
        by_fold = [fold_map.unit_squares(scorer) for scorer, fold_map in zip(self.scorers, maps)]
        squares = self._join(by_fold, axis=1)
        if all(block.kind in SINGLE_PAIR for block in self.blocks):
            return squares
        # Only the host has the likelihoods of the other kinds.
        return [to_host(of_block) for of_block in squares]

    def _lapses(self, maps: list[Map]) -> OwnLapses:
        by_fold = [scorer.lapses(fold_map.observer) for scorer, fold_map in zip(self.scorers, maps)]
        return self._join(by_fold)

    def _joined_block(self, sources: list[_BlockOfFold]) -> Block:
        parts = [self.scorers[fold].blocks[number] for fold, number in sources]
        n_folds = len(self.scorers)
        shown = [part.shown * n_folds + source.fold for part, source in zip(parts, sources)]
        ranks = [part.ranks for part in parts]
        return Block(parts[0].kind, np.concatenate(shown), np.concatenate(ranks))

    def _join(self, by_fold: list[list[Any]], axis: int = 0) -> list[Any]:
        """From an array or None for each block of each fold, one for each joined block."""
        joined = []
        for sources in self._sources:
            parts = [by_fold[fold][number] for fold, number in sources]
            is_absent = parts[0] is None
            joined.append(None if is_absent else namespace(parts[0]).concatenate(parts, axis))
        return joined

    def _split(self, by_block: list[np.ndarray]) -> list[list[np.ndarray]]:
        """The reverse of ``_join``."""
        by_fold = [[np.empty(0)] * len(scorer.blocks) for scorer in self.scorers]
        for sources, values in zip(self._sources, by_block):
            start = 0
            for fold, number in sources:
                end = start + len(self.scorers[fold].blocks[number])
                by_fold[fold][number] = values[start:end]
                start = end
        return by_fold
