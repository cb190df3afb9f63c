"""What is said of a table whose layout is unknown: a right reading, or none."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

import poe
from poe.cli.advice import in_flags
from tests.tables import rows_of, suggested


def planted(layout, size, seed, noise=0.2):
    """A table with titles that say nothing, and the options that read it rightly, if any do."""
    rng = np.random.default_rng(seed)
    distances = cdist(*[rng.normal(size=(15, 2))] * 2)
    shown = np.argsort(rng.random((size, 15)), axis=1)[:, :4]
    table = pd.DataFrame(shown + 100, columns=list("pqrs")).assign(
        n=np.arange(size), who=np.arange(size) * 5 // size
    )

    def seen(one, other):
        return distances[shown[:, one], shown[:, other]] + noise * rng.normal(size=size)

    def odd():
        return np.argmin([seen(1, 2), seen(0, 2), seen(0, 1)], axis=0)

    is_left = seen(1, 0) < seen(1, 2)
    sides = {"anchor": "q", "left": "p", "right": "r", "response": "y"}
    triad = {"first": "p", "second": "q", "third": "r", "response": "y"}
    three = table.drop(columns="s")
    took = rng.integers(300, 3000, size)
    return {
        "keys": lambda: (
            three.assign(y=np.where(is_left, "m", "c"), ms=took),
            {"columns": sides, "coding": {"m": "left", "c": "right"}},
        ),
        "names": lambda: (three.assign(y=np.where(is_left, table.p, table.r)), {"columns": sides}),
        "differs": lambda: (
            three.assign(y=np.where(is_left, table.r, table.p)),
            {"columns": sides, "differs_more": True},
        ),
        "in order": lambda: (
            three.assign(
                p=np.where(is_left, table.r, table.p), r=np.where(is_left, table.p, table.r)
            ),
            {"columns": {"anchor": "q", "closer": "r", "farther": "p"}},
        ),
        "odd": lambda: (
            three.assign(y=odd() + 1),
            {
                "kind": "odd-one-out",
                "columns": triad,
                "coding": {1: "first", 2: "second", 3: "third"},
            },
        ),
        "pairs": lambda: (
            table.assign(y=1 * (seen(0, 1) < seen(2, 3))),
            {
                "columns": dict(zip("ijkl", "pqrs")) | {"response": "y"},
                "coding": {1: "first", 0: "second"},
            },
        ),
        "ratings": lambda: (
            table[["p", "q"]].assign(y=np.digitize(-seen(0, 1), [-3, -2, -1.5, -1, -0.5]), rt=took),
            {"kind": "similarity", "columns": {"first": "p", "second": "q", "rating": "y"}},
        ),
        "two times": lambda: (table[["p", "q"]].assign(y=np.round(seen(0, 1)), ms=took), None),
        "raters": lambda: (three.assign(a=odd(), b=odd(), c=odd()), None),
        "votes": lambda: (
            three.assign(y=(votes := rng.binomial(9, 0.2 + 0.6 * is_left)), z=9 - votes),
            None,
        ),
        "swapped": lambda: (
            three.assign(f=(flip := rng.random(size) < 0.2), y=1 * (is_left ^ flip)),
            None,
        ),
        "negatives": lambda: (
            table.assign(q=np.argsort(distances, axis=1)[shown[:, 0], 1] + 100),
            None,
        ),
    }[layout]()


READABLE = ["keys", "names", "differs", "in order", "odd", "pairs", "ratings"]


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.parametrize("layout", READABLE)
def test_with_enough_answers_only_the_right_reading_is_offered(layout):
    table, right = planted(layout, 100 if layout == "ratings" else 600, 0)
    [options] = suggested(table)
    assert rows_of(poe.read_comparisons(table, **options)) == rows_of(
        poe.read_comparisons(table, **right)
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.parametrize("size", [25, 60, 150])
@pytest.mark.parametrize("layout", READABLE)
def test_with_few_answers_the_right_reading_is_among_any_that_are_offered(layout, size):
    for seed in range(4):
        table, right = planted(layout, size, seed, noise=0.4)
        offered = [rows_of(poe.read_comparisons(table, **options)) for options in suggested(table)]
        assert len(offered) <= 2
        assert not offered or rows_of(poe.read_comparisons(table, **right)) in offered


@pytest.mark.parametrize("size", [25, 400])
@pytest.mark.parametrize("layout", ["two times", "raters", "votes", "swapped", "negatives"])
def test_no_reading_is_offered_that_leaves_a_response_unused(layout, size):
    assert not suggested(planted(layout, size, 0)[0])


@pytest.mark.parametrize("layout", READABLE)
def test_no_reading_is_offered_for_noise(layout):
    assert not suggested(planted(layout, 400, 0, noise=1000)[0])


def test_without_a_reading_the_columns_are_shown_with_their_values():
    with pytest.raises(
        ValueError,
        match=r"(?s)I cannot tell.*\n  who: '0', '1', '2' and 2 more\n.*roles are.*formats.md",
    ):
        poe.read_comparisons(planted("raters", 50, 0)[0])


def test_a_table_with_no_header_is_offered_roles_in_order(tmp_path):
    table, right = planted("keys", 600, 1)
    table.to_csv(tmp_path / "a.csv", index=False, header=False)
    [options] = suggested(tmp_path / "a.csv")
    assert rows_of(poe.read_comparisons(tmp_path / "a.csv", **options)) == rows_of(
        poe.read_comparisons(table, **right)
    )


@pytest.mark.parametrize("form", [squareform, np.asarray])
@pytest.mark.parametrize("kind", ["similarity-matrix", "dissimilarity-matrix"])
def test_a_matrix_is_offered_the_kind_that_has_structure(kind, form):
    distances = form(pdist(np.random.default_rng(0).normal(size=(25, 2))))
    assert [
        each["kind"]
        for each in suggested(np.exp(-distances) if kind.startswith("s") else distances)
    ] == [kind]


def refusal_of(source, **options):
    with pytest.raises(ValueError) as refusal:
        poe.read_comparisons(source, **options)
    return str(refusal.value)


def test_a_reading_is_offered_in_keywords_to_python_and_in_flags_to_the_command():
    table, _ = planted("keys", 600, 0)
    message = refusal_of(table.rename(columns={"y": "key, pressed"}))
    assert (
        "\n  kind='triplet', "
        "columns={'anchor': 'q', 'left': 'p', 'right': 'r', 'response': 'key, pressed'}, "
        "coding={'c': 'right', 'm': 'left'}\n"
    ) in message
    assert (
        "\n  --kind triplet "
        """--columns 'anchor=q,left=p,right=r,"response=key, pressed"' """
        "--coding=c=right,m=left\n"
    ) in in_flags(message, "fit")


def test_ambiguous_codes_are_explained_in_both_wordings():
    table = pd.DataFrame({"anchor": "a", "left": "b", "right": "c", "response": [-1, 1]})
    message = refusal_of(table)
    assert "\n    coding={'-1': 'left', '1': 'right'}\n" in message
    assert "\n    --coding=-1=left,1=right\n" in in_flags(message, "fit")


def test_the_reading_has_both_wordings(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("anchor,left,right,response\ncafé,thé,car,left\n".encode("windows-1252"))
    reading = poe.read_comparisons(path).reading
    assert "give differs_more=True;" in reading
    assert "which encoding= overrides" in reading
    assert "give --differs-more;" in in_flags(reading, "fit")
    assert "which --encoding overrides" in in_flags(reading, "fit")
