"""How a study's table is described: kinds of question, roles of columns, layouts and plans."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from poe.io.studies.rows import RowsInPlay
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table

PLAIN_KINDS = ("triplet", "quadruplet", "odd-one-out", "most-central")
TRIAD_KINDS = ("odd-one-out", "most-central")
TASKS = ("k-of-n", "ranking")  # Triplets with several choices, of which several are chosen.
RATED = ("similarity", "dissimilarity")
MATRICES = ("similarity-matrix", "dissimilarity-matrix")
LABELS = "labels"
KINDS = (*PLAIN_KINDS, *TASKS, *RATED, *MATRICES, LABELS)

TRIAD = ("first", "second", "third")
# The roles that hold items, for each way of writing a question down.
SHAPES: dict[str, list[tuple[str, ...]]] = {
    "triplet": [
        ("anchor", "closer", "farther"),
        ("anchor", "left", "right"),
        ("anchor", "choices"),
    ],
    "quadruplet": [("i", "j", "k", "l")],
    "odd-one-out": [TRIAD],
    "most-central": [TRIAD],
    **{task: [("anchor", "choices")] for task in TASKS},
    **{kind: [("first", "second", "rating")] for kind in RATED},
}

# Roles that any layout may have, with the headers that stand for them, best first.
OPTIONAL_ROLES = {
    "weight": "weight count weights counts votes",
    "importance": "",  # Only a user can say that a column is this.
    "margin": "margin margins",
    "rater": "rater raterid participant participantid participantuid subject subjectid puid "
    "worker workerid observer obs participation prolificid prolificpid subjectnr subj annotator "
    "annotatorid participantprivateid participantpublicid",
    "trial": "trial trialid trialindex",
    "seconds": "seconds responsetime responsetimes rt reactiontime",
    "expected": "expected gold",
    "purpose": "purpose",
}
RATER_HEADERS = tuple(OPTIONAL_ROLES["rater"].split())
_SHAPE_ROLES = [role for shapes in SHAPES.values() for shape in shapes for role in shape]
ROLES = (*dict.fromkeys(_SHAPE_ROLES), "response", *OPTIONAL_ROLES)
_NUMERIC_ROLES = ("weight", "importance", "margin", "trial", "seconds")


@dataclass(frozen=True)
class Layout:
    """A way of writing a study down, which is known by its headers.

    Headers are given as ``word`` spells them, with spaces between the alternatives.
    """

    name: str
    kind: str
    headers: Mapping[str, str]  # For each role that it needs, the headers that may hold it.
    coding: Mapping[str, str] = field(default_factory=dict)
    is_series: bool = False  # The ids number the stimuli in their physical order.
    counts_choices: bool = False  # A response is a position in the list of choices, from 0.
    options: str = ""  # The stem of the numbered columns that hold the choices.
    task: str = ""
    beside: str = ""  # Headers that it needs, but does not read.
    unless: str = ""  # Headers that rule it out.
    is_settled: bool = False  # No response can reverse its order.
    guesses_response: bool = False  # Its response has a common title, so it may be the wrong one.
    # From a table and its plan, this gives those that can be read.
    prepare: Callable[[Table, "Plan"], tuple[Table, "Plan"]] | None = None
    # This mends the rows, given their responses.
    repair: Callable[[Table, Vocabulary, RowsInPlay, np.ndarray], None] | None = None


@dataclass(frozen=True)
class Plan:
    """How one table is to be read."""

    name: str
    kind: str
    places: dict[str, int]  # The column of each role.
    coding: Mapping[str, str] | str = field(default_factory=dict)
    names_of: dict[int, int] = field(default_factory=dict)  # From a column of ids to their names.
    is_series: bool = False
    options: tuple[int, ...] = ()  # The columns of the choices, if each has its own.
    task: str = ""  # "k-of-n" or "ranking", if several of the choices are chosen.
    guesses_response: bool = False  # As its layout does.
    layout: Layout | None = None  # If its way with responses applies.
    stated: frozenset[str] = frozenset()  # The roles that the user has settled, and perhaps "kind".
    swapped_by: tuple[int, ...] = ()  # The columns that say in which rows the sides were swapped.

    def as_kind(self, kind: str) -> "Plan":
        if kind in TASKS:
            return replace(self, kind="triplet", task=kind)
        return replace(self, kind=kind, task="k-of-n" if self.options else "")

    def has(self, *roles: str) -> bool:
        """Whether each of these roles has a column."""
        return all(role in self.places for role in roles)

    def places_without(self, *roles: str) -> dict[str, int]:
        return {role: place for role, place in self.places.items() if role not in roles}

    @property
    def shape(self) -> tuple[str, ...]:
        return next(shape for shape in SHAPES[self.kind] if self.has(*shape))

    @property
    def has_two_sides(self) -> bool:
        return self.has("response") and self.kind in ("triplet", "quadruplet") and not self.task

    @property
    def has_choices_in_one_cell(self) -> bool:
        return "choices" in self.shape and not self.options

    @property
    def item_columns(self) -> list[int]:
        if self.options:
            return [self.places["anchor"], *self.options]
        return [self.places[role] for role in self.shape if role != "rating"]

    @property
    def used_columns(self) -> set[int]:
        return {*self.places.values(), *self.options, *self.names_of.values(), *self.swapped_by}

    @property
    def text_columns(self) -> set[int]:
        of_roles = self.places_without(*_NUMERIC_ROLES).values()
        return {*of_roles, *self.options, *self.names_of.values()}


def are_enough_for(kind: str, roles: Collection[str]) -> bool:
    """Whether columns with these roles can hold a question of this kind."""
    return any(set(shape) <= set(roles) for shape in SHAPES[kind])
