"""A table is read rightly, or refused with options that settle it. An honest one needs none."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

import poe
from tests.tables import rows_of, suggested

pytestmark = pytest.mark.filterwarnings("error::poe.DataWarning")
NAMES = np.array(["pear", "fig", "plum", "date", "sour cherry", "lime", "kiwi", "yuzu", "sloe"])
ROW = np.arange(60)
IDS = np.random.default_rng(0).permuted(np.tile(np.arange(9), (60, 1)), axis=1)
ANCHOR, CLOSER, FARTHER, OTHER = NAMES[IDS[:, :4]].T
IS_FIRST = np.random.default_rng(1).random(60) < 0.7
FIRST = np.where(IS_FIRST, CLOSER, FARTHER)
SECOND = np.where(IS_FIRST, FARTHER, CLOSER)
ORDERED = pd.DataFrame({"anchor": ANCHOR, "closer": CLOSER, "farther": FARTHER})
UNORDERED = pd.DataFrame({"query": ANCHOR, "positive": FIRST, "negative": SECOND})
SIDED = pd.DataFrame({"target": ANCHOR, "left": FIRST, "right": SECOND})
SIDE = np.where(IS_FIRST, "left", "right")


def rows(closer, farther):
    return rows_of(list(zip(ANCHOR, closer, ANCHOR, farther)))


def offered(table, cause, **options):
    """Each set of options that the refusal prints, in order."""
    with pytest.raises(ValueError, match=cause) as refusal:
        poe.read_comparisons(table, **options)
    setting = r"\w+=(?:\{.*?\}|\[.*?\]|'.*?')"
    found = re.findall(rf"{setting}(?: with {setting})?", str(refusal.value))
    calls = [ast.parse(f"f({each.replace(' with ', ', ')})", mode="eval").body for each in found]
    return [
        options | {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        for call in calls
    ]


@pytest.mark.parametrize(
    "options", [{}, {"columns": {"anchor": "query", "closer": "positive", "farther": "negative"}}]
)
@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("label", 1 * IS_FIRST),
        ("y", np.where(IS_FIRST, 1, -1)),
        ("correct", IS_FIRST),
        ("Label", np.where(IS_FIRST, "yes", "no")),
        ("label", np.where(IS_FIRST, 1, -1) * (ROW + 1) / 7),
        ("score_diff", np.where(IS_FIRST, 1, -1) * (ROW % 5 + 1)),
        ("margin", np.where(IS_FIRST, 2.5, -0.5)),
        ("sign", np.where(IS_FIRST, "+", "-")),
        ("holds", IS_FIRST),
        ("it", CLOSER),
    ],
)
def test_a_column_that_may_reverse_rows_is_used_or_ignored_as_printed(title, values, options):
    table = UNORDERED.assign(**{title: values})
    using, *_, ignoring = offered(table, f"'{title}' may say", **options)
    assert rows_of(poe.read_comparisons(table, **using)) == rows(CLOSER, FARTHER)
    assert rows_of(poe.read_comparisons(table, **ignoring)) == rows(FIRST, SECOND)


@pytest.mark.parametrize(
    ("title", "holds", "reverses"),
    [("is_reversed", False, True), ("swapped", 0, 1), ("decision", "first", "second")],
)
def test_both_codings_are_spelt_out_and_a_swap_settles_it_too(title, holds, reverses):
    table = UNORDERED.assign(**{title: np.where(IS_FIRST, holds, reverses)})
    cause = f"'{reverses}': 'farther'}} if the rows with '{reverses}' are reversed"
    wrong, right, _ = offered(table, cause)
    assert rows_of(poe.read_comparisons(table, **right)) == rows(CLOSER, FARTHER)
    assert rows_of(poe.read_comparisons(table, **wrong)) == rows(FARTHER, CLOSER)
    assert rows_of(poe.read_comparisons(table, swap={title: reverses})) == rows(CLOSER, FARTHER)


@pytest.mark.parametrize("values", [(True, False), ("+", "-"), (1, -1), ("yes", "no")])
def test_under_any_title_the_answers_show_whether_a_column_reverses_them(values):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(9, 2))
    anchor, one, other = rng.permuted(np.tile(np.arange(9), (200, 1)), axis=1)[:, :3].T
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    holds = distances[anchor, one] < distances[anchor, other]
    table = pd.DataFrame({"anchor": anchor, "closer": one, "farther": other})
    table["stimmt"] = np.where(holds, *values)
    using, *_ = offered(table, "'stimmt' may say")
    in_order = table.assign(closer=np.where(holds, one, other), farther=np.where(holds, other, one))
    assert rows_of(poe.read_comparisons(table, **using)) == rows_of(poe.read_comparisons(in_order))


@pytest.mark.parametrize("form", ["[{}]", "({})", "array([{}], dtype='<U11')"])
def test_the_types_that_numpy_prints_are_no_part_of_a_name(form):
    entry = "'{}'" if "array" in form else "np.str_('{}')"
    lists = [form.format(", ".join(map(entry.format, pair))) for pair in zip(FARTHER, OTHER)]
    table = ORDERED.drop(columns="farther").assign(negatives=lists)
    expected = sorted(rows(CLOSER, FARTHER) + rows(CLOSER, OTHER))
    assert rows_of(poe.read_comparisons(table)) == expected


@pytest.mark.parametrize(
    "table",
    [
        UNORDERED.assign(query=ROW % 10, label=1 * (ROW % 7 > 0)),
        UNORDERED.assign(flipped=1 * IS_FIRST),
        UNORDERED.assign(label=["#DIV/0!", "−0.5", *ROW[2:]]),
        UNORDERED.assign(negative_2=OTHER, label=[[1.5, row - 3.5] for row in ROW]),
        UNORDERED.assign(votes_a=ROW % 5, votes_b=4 - ROW % 5),
        pd.DataFrame(NAMES[IDS[:, :4]], columns=list("ijkl")).assign(pick=SIDE),
    ],
    ids=[
        "queries of their own",
        "flipped",
        "untidy margins",
        "lists of margins",
        "votes",
        "quadruplets",
    ],
)
def test_other_unused_responses_are_refused(table):
    ignoring = offered(table, "reversed|both sides")[-1]
    assert poe.read_comparisons(table, **ignoring).n_questions == 60


@pytest.mark.parametrize("labels", [(1, 0), ("yes", "no"), (np.linspace(1, 2, 6000), -0.5)])
def test_a_reversed_row_is_found_at_the_end_of_a_long_table(labels):
    table = pd.concat([UNORDERED] * 100).assign(label=np.where(np.arange(6000) < 5999, *labels))
    assert len(offered(table, "'label' may say")) == 3


def test_a_signed_response_needs_a_coding_and_zero_is_a_tie():
    table = SIDED.assign(response=np.where(IS_FIRST, -1, 1) * ROW)
    _, by_sign = offered(table, "ambiguous")
    with pytest.warns(poe.DataWarning, match="1 row undecided"):
        answers = poe.read_comparisons(table, **by_sign)
    assert rows_of(answers) == rows_of(poe.read_comparisons(ORDERED[1:]))


@pytest.mark.parametrize("n_items", [3, 5, 9])
@pytest.mark.parametrize("size", [3, 8, 25, 60])
def test_honest_studies_are_never_refused(size, n_items):
    rng = np.random.default_rng([size, n_items])
    for _ in range(3):
        shown = rng.permuted(np.tile(np.arange(1, n_items + 1), (size, 1)), axis=1)[:, :3]
        table = pd.DataFrame(shown, columns=["anchor", "closer", "farther"]).assign(
            rater=ROW[:size] // 10,
            block=rng.integers(1, 4, size),
            count=rng.integers(1, 4, size),
            correct=rng.integers(2, size=size),
            correct_answer=np.where(IS_FIRST[:size], shown[:, 1], shown[:, 2]),
            picked=shown[:, 1],
            key=SIDE[:size],
            monkey=rng.choice(["Bo", "Mo"], size),
            score=rng.integers(1, 4, size),
            neg_score=rng.normal(size=size),
            response_time=rng.integers(1, 3, size),
            label=rng.choice(["easy", "hard"], size),
        )
        assert rows_of(poe.read_comparisons(table)) == rows_of(shown[:, [0, 1, 0, 2]].astype(str))


@pytest.mark.parametrize("size", [2, 3])
def test_a_few_row_numbers_are_no_labels(read, size):
    assert len(read(ORDERED[:size].to_csv())) == size


def test_the_odd_one_is_not_left_unused():
    table = pd.DataFrame({"p": ANCHOR, "q": FIRST, "r": SECOND, "pick": CLOSER})
    columns = {"first": "p", "second": "q", "third": "r"}
    using, _ = offered(table, "'pick' may say", kind="odd-one-out", columns=columns)
    expected = poe.Comparisons.from_odd_one_out(np.column_stack([ANCHOR, FARTHER, CLOSER]))
    assert rows_of(poe.read_comparisons(table, **using)) == rows_of(expected)


def test_a_label_of_the_anchor_and_items_from_pools_of_their_own_are_honest():
    table = ORDERED.assign(label=IDS[:, 0] % 2, farther=np.char.upper(np.char.add(FARTHER, "s")))
    assert len(poe.read_comparisons(table)) == 60


@pytest.mark.parametrize(
    "extra",
    [
        {"count": ROW},
        {"count": ROW % 5 + 1},
        {"count": 60 - ROW},
        {"count": np.random.default_rng(0).permutation(90)[:60]},
        {"count": ROW // 3 + 1, "rater": ROW % 3},
        {"weight": 60.5 + ROW % 3, "rater": ROW % 3},
    ],
    ids=["from 0", "restarting", "falling", "shuffled with gaps", "raters in turn", "kilograms"],
)
def test_weights_that_are_none_are_ignored_or_used_as_printed(extra):
    table = ORDERED.assign(**extra)
    ignoring, using = offered(table, "counts the rows|describe the raters")
    assert poe.read_comparisons(table, **ignoring).weights.sum() == 60
    assert poe.read_comparisons(table, **using).weights.sum() == table.iloc[:, 3].sum()


def test_an_item_that_is_never_chosen_may_be_an_anchor():
    table = SIDED.set_axis(["image1", "image2", "image3"], axis=1).assign(choice=3 - IS_FIRST)
    anchored, all_three = offered(table, "'image1' is never chosen")
    assert rows_of(poe.read_comparisons(table, **anchored)) == rows(CLOSER, FARTHER)
    assert len(poe.read_comparisons(table, **all_three)) == 120


def test_two_responses_are_refused_only_if_they_disagree():
    table = SIDED.assign(answer="left", key=SIDE)
    assert offered(table, "disagree", coding={"left": "left", "right": "right"})
    by_answer, by_key = offered(table, "disagree")
    assert rows_of(poe.read_comparisons(table, **by_answer)) == rows(FIRST, SECOND)
    assert rows_of(poe.read_comparisons(table, **by_key)) == rows(CLOSER, FARTHER)
    assert rows_of(poe.read_comparisons(table.assign(answer=CLOSER))) == rows(CLOSER, FARTHER)


def test_a_response_among_columns_in_order_is_no_item():
    table = np.column_stack([IDS[:, :3] + 2, IS_FIRST])
    [as_items] = offered(table, "column 4 shares next to no", kind="quadruplet")
    assert "as you asked, although" in poe.read_comparisons(table, **as_items).reading


def test_a_title_that_contradicts_the_kind_is_refused_until_the_column_is_named():
    table = pd.DataFrame({"p": ["a", "a"], "q": ["b", "c"], "distance": [1, 2]})
    by_title, as_given = offered(table, "does not fit a similarity", kind="similarity")
    assert rows_of(poe.read_comparisons(table, **by_title)) == rows_of([list("abac")])
    assert rows_of(poe.read_comparisons(table, **as_given)) == rows_of([list("acab")])


@pytest.mark.parametrize("options", [{}, {"columns": {"weight": ""}}])
@pytest.mark.parametrize("title", ["negatives", "negative"])
@pytest.mark.parametrize("form", ["{}, {}", "{};{}", "{}|{}", "('{}', '{}')", 'c("{}", "{}")'])
def test_negatives_that_are_joined_are_a_list(form, title, options):
    table = ORDERED.drop(columns="farther").assign(
        **{title: list(map(form.format, FARTHER, OTHER))}
    )
    expected = sorted(rows(CLOSER, FARTHER) + rows(CLOSER, OTHER))
    assert rows_of(poe.read_comparisons(table, **options)) == expected


def test_joined_negatives_that_come_nowhere_else_need_a_plural_title():
    table = ORDERED.assign(farther=[f"d{row},e{row}" for row in ROW])
    [as_names] = offered(table, "may hold several items")
    assert len(poe.read_comparisons(table, **as_names)) == 60
    assert len(poe.read_comparisons(table.rename(columns={"farther": "negatives"}))) == 120


@pytest.mark.parametrize("size", [2, 12, 60])
def test_names_with_commas_and_spaces_stay_whole(size):
    names = np.array(["blue", "green", "blue green", "green, blue", *(f"Li, {x}" for x in "ABCDE")])
    table = pd.DataFrame(names[IDS[:size, :3]], columns=["anchor", "positive", "negatives"])
    assert rows_of(poe.read_comparisons(table)) == rows_of(names[IDS[:size, [0, 1, 0, 2]]].tolist())


def test_a_decimal_comma_joins_nothing(read):
    table = pd.DataFrame(IDS[:, :3] + 0.5, columns=["anchor", "positive", "negative"])
    found = read(table.to_csv(index=False, sep=";", decimal=","))
    assert rows_of(found) == rows_of(poe.read_comparisons(table))


def test_ids_under_a_plural_title_are_no_decimal(read):
    negatives = [f"{one},{other}" for one, other in IDS[:, 2:4]]
    table = pd.DataFrame({"anchor": IDS[:, 0], "positive": IDS[:, 1], "negatives": negatives})
    expected = np.vstack([IDS[:, [0, 1, 0, 2]], IDS[:, [0, 1, 0, 3]]]).astype(str)
    assert rows_of(read(table.to_csv(index=False, sep=";"))) == rows_of(expected)


def test_names_are_read_where_ids_stand_beside_them():
    ids = pd.DataFrame(IDS[:, :3], columns=["head", "winner", "loser"])
    table = ids.assign(Center=ANCHOR, Left=FIRST, Right=SECOND, Answer=CLOSER)
    assert rows_of(poe.read_comparisons(table)) == rows(CLOSER, FARTHER)


def test_a_rater_who_is_named_once_has_the_rows_below():
    once = ["" if row % 20 else f"r{row // 20}" for row in ROW]
    found = poe.read_comparisons(ORDERED.assign(rater=once))
    assert found.raters.tolist() == [f"r{row // 20}" for row in ROW]
    some = poe.read_comparisons(ORDERED.assign(rater=["ann", "", ""] * 20))
    assert "no rater is named for 40 answers" in some.reading


@pytest.mark.parametrize("title", ["Participant Private ID", "Respondent code"])
def test_a_suggestion_keeps_the_raters_apart(title):
    pairs = pd.DataFrame({"p": ANCHOR, "q": CLOSER, "given": abs(IDS[:, 0] - IDS[:, 1])})
    table = pairs.assign(**{title: ROW % 2 + 7001})
    assert {options["columns"]["rater"] for options in suggested(table)} == {title}


@pytest.mark.parametrize(
    ("titles", "kind"),
    [("word1 word2 similarity", "similarity"), ("text_a text_b distance", "dissimilarity")],
)
def test_titles_say_how_to_read_pairs_that_share_no_items(titles, kind):
    table = pd.DataFrame([(f"a{n}", f"b{n}", n % 7) for n in ROW], columns=titles.split())
    columns = dict(zip(["first", "second", "rating"], titles.split()))
    assert suggested(table.assign(ms=ROW * 37 % 41)) == [{"kind": kind, "columns": columns}]


@pytest.mark.parametrize(
    ("title", "holds", "reverses"),
    [
        ("swap", "", "1"),
        ("swap", "NA", "1"),
        ("swapped", "", "yes"),
        ("swapped", "nein", "ja"),
        ("sign", "", "-"),
        ("holds", "x", ""),
        ("correct", "yes", "no"),
        ("label", "0", "-1"),
        ("swap", "FALSE", np.where(ROW % 2, "TRUE", "yes")),
    ],
)
def test_a_reversal_may_be_marked_beside_blanks_or_in_several_ways(
    tmp_path, title, holds, reverses
):
    table = UNORDERED.assign(**{title: np.where(IS_FIRST, holds, reverses)})
    table.to_csv(path := tmp_path / "answers.csv", index=False)
    *codings, ignoring = offered(path, f"'{title}' may say")
    readings = [rows_of(poe.read_comparisons(path, **options)) for options in codings]
    assert sorted(readings) == sorted([rows(CLOSER, FARTHER), rows(FARTHER, CLOSER)])
    assert rows_of(poe.read_comparisons(path, **ignoring)) == rows(FIRST, SECOND)


@pytest.mark.parametrize(("title", "value"), [("swap", 1), ("holds", False), ("sign", "-")])
def test_a_column_may_reverse_every_row(title, value):
    table = ORDERED.assign(**{title: value})
    using, _ = offered(table, f"'{title}' may say")
    assert rows_of(poe.read_comparisons(table, **using)) == rows(FARTHER, CLOSER)


@pytest.mark.parametrize(
    "extra",
    [
        {"swap": 0},
        {"swap": ""},
        {"holds": True},
        {"label": 0},
        {"label": np.where(IS_FIRST, "", "hard")},
        {"checked": np.where(IS_FIRST, "", "x")},
    ],
)
def test_a_column_that_reverses_nothing_is_ignored(extra):
    assert rows_of(poe.read_comparisons(ORDERED.assign(**extra))) == rows(CLOSER, FARTHER)


def partly_reversed(holds):
    """Answers that one map explains, with the rows that do not hold reversed."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(9, 2))
    shown = rng.permuted(np.tile(np.arange(9), (len(holds), 1)), axis=1)[:, :3]
    distances = np.linalg.norm(points[shown[:, :1]] - points[shown[:, 1:]], axis=2)
    is_turned = (distances[:, 0] < distances[:, 1]) != holds
    shown[is_turned] = shown[is_turned][:, [0, 2, 1]]
    return pd.DataFrame(shown, columns=["anchor", "closer", "farther"])


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("correct", (1, 0)),
        ("order", ("AB", "BA")),
        ("order", ("normal", "reversed")),
        ("getauscht", ("", "x")),
    ],
)
def test_answers_that_contradict_each_other_betray_a_column(title, values):
    holds = np.arange(300) % 5 < 3
    table = partly_reversed(holds).assign(**{title: np.where(holds, *values)})
    *codings, _ = offered(table, f"'{title}' may say")
    readings = [rows_of(poe.read_comparisons(table, **options)) for options in codings]
    assert rows_of(poe.read_comparisons(partly_reversed(np.full(300, True)))) in readings


def test_sides_may_be_swapped_for_some_raters():
    rater = np.arange(300) // 50
    table = partly_reversed(rater % 2 == 0).assign(rater=rater, swapped=rater % 2)
    assert offered(table, "'swapped' may say")


def test_raters_who_are_sometimes_wrong_are_honest():
    holds = np.arange(600) % 5 > 0
    assert len(poe.read_comparisons(partly_reversed(holds).assign(correct=holds))) == 600


@pytest.mark.parametrize("ending", ["json", "csv", None])
@pytest.mark.parametrize(
    ("index", "is_told"), [(["p", "q"] * 30, True), (ROW // 20, True), (ROW * 2, False)]
)
def test_the_reading_tells_of_an_index_that_was_not_used(tmp_path, ending, index, is_told):
    table = ORDERED.set_axis(index)
    table.to_json(tmp_path / "a.json", orient="split")
    table.to_csv(tmp_path / "a.csv")
    source = tmp_path / f"a.{ending}" if ending else table
    assert ("; ignoring the " in poe.read_comparisons(source).reading) == is_told
