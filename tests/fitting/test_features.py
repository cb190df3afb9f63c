"""Features as a prior, MK-POE's sum and rank, and new items in both models."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeCV

import poe
from poe.compute.geometry import accuracy
from poe.datasets import simulate_answers
from poe.fitting.estimator import model_of
from tests.commands import facts, run
from tests.designs import shown_items, standard_error

RNG = np.random.default_rng(0)
TRUTH = pd.DataFrame(
    RNG.normal(size=(110, 2)), [f"item{number:03}" for number in range(110)]
).rename_axis("item")
OLD, NEW = TRUTH.index[:80], TRUTH.index[80:]


def table(values):
    return pd.DataFrame(values, TRUTH.index).add_prefix("f")


FEATURES = {
    "sharp": table(TRUTH.to_numpy() @ RNG.normal(size=(2, 8)) + 0.3 * RNG.normal(size=(110, 8))),
    "blurred": table(TRUTH.to_numpy() @ RNG.normal(size=(2, 6)) + 0.8 * RNG.normal(size=(110, 6))),
    "noise": table(RNG.normal(size=(110, 10))),
}


def kernels(*names, items=OLD):
    return {name: poe.Kernel(FEATURES[name].loc[items], "linear") for name in names or FEATURES}


def asked(size, seed=0, items=OLD):
    return simulate_answers(TRUTH.loc[items], size, noise=0.3, random_state=seed)


def new(*names):
    return {name: FEATURES[name].loc[NEW] for name in names or FEATURES}


@pytest.fixture(scope="module", params=["ordinal", "separate", "sum"])
def model(request):
    if request.param == "ordinal":
        return poe.OrdinalEmbedding(kernels=kernels(), random_state=0).fit(asked(3000))
    return poe.MKPOE(kernels(), combine=request.param, random_state=0).fit(asked(3000))


def test_good_features_stand_in_for_answers():
    fresh = asked(20_000, 1)
    few = poe.OrdinalEmbedding(kernels=kernels(), random_state=0).fit(asked(200))
    assert few.score(fresh) > poe.OrdinalEmbedding(random_state=0).fit(asked(800)).score(fresh)


def test_the_guard_against_a_weak_penalty_leaves_a_prior_alone(monkeypatch):
    def alpha_with(least_hold):
        monkeypatch.setattr("poe.direct.search._LEAST_HOLD", least_hold)
        wide = {"sharp": poe.Kernel(FEATURES["sharp"].loc[OLD], "rbf")}
        return poe.OrdinalEmbedding(2, kernels=wide, random_state=0).fit(asked(3000)).alpha_

    assert alpha_with(np.inf) == pytest.approx(alpha_with(0), rel=0.05)


def test_noise_as_features_gives_exactly_the_map_without_them():
    with pytest.warns(poe.DataWarning, match="features say next to nothing"):
        model = poe.OrdinalEmbedding(kernels=kernels("noise"), random_state=0).fit(asked(2000))
    assert model.embedding_ == pytest.approx(
        poe.OrdinalEmbedding(random_state=0).fit(asked(2000)).embedding_
    )
    assert model.kernel_weights_ == {"noise": 0}
    assert model.free_share_ == 1


def test_the_free_part_holds_what_the_features_miss():
    half, fresh = {"first": poe.Kernel(TRUTH.iloc[:, :1], "linear")}, asked(20_000, 1)
    model = poe.OrdinalEmbedding(kernels=half, random_state=0).fit(asked(4000))
    assert 0.25 < model.free_share_ < 0.9
    assert (
        model.score(fresh)
        > poe.OrdinalEmbedding(random_state=0).fit(asked(4000)).score(fresh) - 0.003
    )


@pytest.mark.parametrize(
    ("view", "method"), [("noise", "ordinal"), ("sharp", "ordinal"), ("sharp", "mkpoe")]
)
def test_fit_says_what_became_of_the_features(view, method, tmp_path):
    rows = asked(1000).to_frame()[["i", "j", "k", "l"]]
    disputed = rows[:60].set_axis(["k", "l", "i", "j"], axis=1)
    pd.concat([rows, disputed]).to_csv(tmp_path / "answers.csv", index=False)
    FEATURES[view].to_csv(tmp_path / "view.csv")
    options = (
        "--features",
        f"view={tmp_path / 'view.csv'}:linear",
        "--method",
        method,
        "--replicates",
        0,
    )
    printed = run("fit", tmp_path / "answers.csv", *options, "-o", tmp_path / "out").stdout
    assert (
        ("does not use them" in printed) == ("Kernel weights" not in printed) == (view == "noise")
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    [line] = [line for line in printed.splitlines() if "For unseen items" in line]
    assert f"predicts {summary['held_out_question_accuracy']:.1%} of new answers" in line
    assert f"unseen items it predicts {summary['new_item_question_accuracy']:.1%}" in line
    on_all_answers = summary["new_item_accuracy_on_all_answers"]
    assert on_all_answers < summary["new_item_accuracy"]


def test_items_without_some_or_all_features_are_fitted():
    patchy = kernels("sharp", items=OLD[:50]) | kernels("blurred", items=OLD[30:75])
    with pytest.warns(poe.DataWarning, match="no features for 5 items.*item075"):
        model = poe.OrdinalEmbedding(kernels=patchy, random_state=0).fit(asked(1500))
    assert model.items_.tolist() == OLD.tolist()
    assert model.free_share_ < 1
    assert poe.align(model, TRUTH).distance < 0.08
    with pytest.raises(ValueError, match="Do the names match"):
        poe.OrdinalEmbedding(kernels=kernels(items=NEW)).fit(asked(100))


def test_the_features_of_unasked_items_do_not_touch_the_fit():
    first, second = (
        poe.OrdinalEmbedding(kernels=kernels(items=each), random_state=0).fit(asked(500))
        for each in (OLD, TRUTH.index)
    )
    assert np.array_equal(first.embedding_, second.embedding_)
    assert second.score(asked(5000, 1, NEW)) > 0.8


def test_the_weights_find_the_telling_view(model):
    weights = model.kernel_weights_
    assert sum(weights.values()) == pytest.approx(1)
    assert weights["noise"] < 0.1
    assert weights["sharp"] > weights["blurred"]
    assert model.solve_report_.status == (
        "converged" if model.solve_report_.gap is None else "optimal"
    )


@pytest.mark.parametrize("views", [(), ("sharp",), ("blurred", "noise")])
def test_any_views_place_new_items_about_as_well_as_a_regression_on_the_truth(model, views):
    truth, inputs = (
        poe.align(TRUTH, model).coordinates,
        pd.concat([FEATURES[name] for name in views or FEATURES], axis=1),
    )
    oracle = (
        RidgeCV()
        .fit(inputs.loc[OLD].to_numpy(), truth.loc[OLD])
        .predict(inputs.loc[NEW].to_numpy())
    )
    ours, theirs = (
        np.sum((each - truth.loc[NEW].to_numpy()) ** 2)
        for each in (model.transform(new(*views)), oracle)
    )
    assert ours < theirs + 0.05 * np.sum(truth.loc[NEW].to_numpy() ** 2)


def test_known_items_land_on_their_own_places_also_after_saving(model, tmp_path):
    model.save(tmp_path / "model.poe")
    again = poe.load(tmp_path / "model.poe")
    assert again.transform(
        {name: values.loc[OLD] for name, values in FEATURES.items()}
    ) == pytest.approx(model.embedding_, abs=1e-6)
    assert again.transform(new("blurred")) == pytest.approx(model.transform(new("blurred")))
    assert again.kernel_weights_ == model.kernel_weights_


def test_support_is_about_how_often_a_neighbour_is_a_true_one(model):
    distances = pd.DataFrame(
        np.linalg.norm(TRUTH.loc[NEW].to_numpy()[:, None] - TRUTH.loc[OLD].to_numpy(), axis=2),
        NEW,
        OLD,
    )
    supports = []
    for view in ("sharp", "blurred"):
        found = model.neighbors_of(new(view), count=8)
        assert found.columns.tolist() == ["item", "neighbor", "distance", "support"]
        assert len(found) == 8 * 30
        true = [
            row.neighbor in distances.loc[row.item].nsmallest(8).index for row in found.itertuples()
        ]
        supports.append(found["support"].mean())
        assert supports[-1] == pytest.approx(np.mean(true), abs=0.15)
    assert supports[0] > supports[1]


@pytest.mark.parametrize("make", [poe.MKPOE, poe.OrdinalEmbedding])
def test_swapped_files_and_wrong_units_get_a_warning(make, no_warnings):
    sample = poe.datasets.simulate_artists()
    words = {"tags": sample.features["tags"], "size": sample.truth}
    model = make(
        kernels={name: poe.Kernel(values) for name, values in words.items()}, random_state=0
    )
    model = model_of(model.find_fit(sample.answers[:3000]))
    model.transform(words)
    with pytest.warns(poe.DataWarning, match="'tags'.*next to nothing of 3 items: 'artist001'"):
        model.transform(
            {"tags": words["tags"].iloc[:3].add_prefix("listener ").rename_axis(columns="feature")}
        )
    with pytest.warns(poe.DataWarning, match="'size'.*next to nothing of 412 items"):
        model.transform({"size": 1000 * words["size"]})


@pytest.mark.parametrize("objective", ["margin", "variance"])
def test_mkpoe_fits_at_a_rank_rather_than_cutting_axes_off(objective):
    points = np.random.default_rng(0).normal(size=(40, 5))
    answers, own = (
        simulate_answers(points, 1500, noise=0.3, random_state=0),
        {"place": poe.Kernel(points)},
    )
    full, flat = (
        poe.MKPOE(own, objective, beta=1.0, n_components=rank, random_state=0).fit(answers)
        for rank in (None, 2)
    )
    assert flat.embedding_.shape == (40, 2)
    assert flat.solve_report_.status == "converged"
    cut_off = accuracy(full.embedding_[:, :2], answers.quadruplets, answers.weights)
    assert objective == "variance" or flat.score(answers) > cut_off + 0.005
    report, sign = flat.solve_report_, 1 if objective == "margin" else -1
    assert report.bound == full.solve_report_.bound
    assert sign * (report.objective - full.solve_report_.objective) > 0


def test_a_linear_kernel_weighs_each_feature_whatever_its_units():
    values = pd.DataFrame(
        np.random.default_rng(0).normal(size=(60, 3)), columns=["major", "minor", "idle"]
    )
    answers = simulate_answers(values * [2, 1, 0], 4000, noise=0.1, random_state=0)
    model = poe.MKPOE({"all": poe.Kernel(values * [1, 1000, 1] + 5, "linear")}, random_state=0).fit(
        answers
    )
    planted = (values * [2, 1, 0]).var()
    assert model.feature_weights_["all"].to_dict() == pytest.approx(
        (planted / planted.sum()).to_dict(), abs=0.03
    )


def test_an_axis_has_one_share_of_the_variance_however_many_are_kept(plane):
    whole = poe.POE(random_state=0).fit(plane[1])
    share = whole.embedding_[:, 0].var() / whole.embedding_.var(axis=0).sum()
    titles = {
        poe.plot_map(model, names=False).get_xlabel()
        for model in (whole, poe.POE(2, random_state=0).fit(plane[1]))
    }
    assert titles == {f"Axis 1 ({share:.1%} of the variance)"}


def test_kernels_are_probed_and_correlated_with_the_map():
    folds = poe.ItemKFold(3)
    scores = poe.compare_kernels(kernels("sharp", "noise"), asked(3000), folds, n_repeats=1)
    assert scores.rsa["sharp"] > 0.8
    assert abs(scores.rsa["noise"]) < 0.15
    assert scores.learned["sharp"] > scores.native["sharp"]
    assert scores.learned["noise"] < 0.7


def test_compare_takes_settings_and_gives_paired_differences():
    methods = ["ordinal", "poe", "mkpoe-diagonal"]
    result = poe.compare(
        asked(1500),
        methods,
        kernels=kernels("sharp"),
        n_splits=3,
        settings={"poe": {"cap": "tight"}},
    )
    table, pair = result.table, result.differences.loc["poe", "ordinal"]
    assert result.models["poe"].cap == "tight"
    assert result.models["mkpoe-diagonal"].diagonal
    wins, questions = [], []
    for train, test in poe.AnswerKFold(3).split_answers(asked(1500)):
        first, second = (
            np.sign(clone(result.models[name]).fit(train).decision_function(test))
            for name in ("poe", "ordinal")
        )
        wins += ((first - second) / 2).tolist()
        questions += shown_items(test)
    # The folds train on each other's answers, which can double the variance.
    assert (pair.difference, pair.standard_error) == pytest.approx(
        (np.mean(wins), standard_error(wins, questions) * 2**0.5)
    )
    assert table.behind_best.min() == 0
    assert "points (95% interval" in str(result)


def test_compare_gives_the_network_the_dimension_that_the_answers_need():
    pytest.importorskip("torch")
    answers = simulate_answers(
        np.random.default_rng(0).normal(size=(25, 4)), 4000, noise=0.2, random_state=0
    )
    table = poe.compare(
        answers, ["ordinal", "oenn"], n_splits=2, settings={"oenn": {"width": 48}}
    ).table
    assert table.dimension.tolist() == [4, 4]
    assert table.behind_best["oenn"] < 0.03


def test_the_commands_take_new_items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked(1500).to_frame().to_csv("answers.csv", index=False)
    asked(500, 1, TRUTH.index).to_frame().to_csv("later.csv", index=False)
    FEATURES["sharp"].loc[OLD[5:]].to_csv("sharp.csv")
    FEATURES["blurred"].loc[OLD].to_csv("blurred.csv")
    FEATURES["sharp"].loc[NEW[:20]].to_csv("new_sharp.csv")
    FEATURES["blurred"].loc[NEW[10:]].to_csv("new_blurred.csv")
    old, fresh = (
        [f"--features={name}={stem}{name}.csv" for name in ("sharp", "blurred")]
        for stem in ("", "new_")
    )
    summary = facts("fit", "answers.csv", *old, "--replicates", 4)
    assert summary["method"] == "ordinal"
    assert summary["n_rows"] == 1500
    assert summary["new_item_accuracy"] > 0.8
    assert (
        facts("fit", "answers.csv", *old, "--missing", "drop", "--no-report", "-o", "mk")["method"]
        == "mkpoe"
    )
    assert "--features" in run("score", "out", "later.csv", status=2).stderr
    for folder in ("out", "mk"):
        assert facts("score", folder, "later.csv", *fresh)["accuracy"] > 0.8
        assert facts("transform", folder, *fresh, "--missing", "keep")["items"] == NEW.tolist()
        assert len(facts("neighbors", folder, *fresh, "--count", 2)["neighbors"]) == 60
        assert {
            row["item"] for row in facts("neighbors", folder, "item105", *fresh)["neighbors"]
        } == {"item105"}
    assert "METHOD.NAME" in run("compare", "answers.csv", "--set", "cap=tight", status=2).stderr
    assert (
        facts("score", "out", "later.csv", fresh[0], "--missing", "drop")["left_out"][
            "naming an unknown item"
        ]
        > 50
    )


def test_a_known_name_with_other_features_is_a_new_item(model):
    renamed = {"sharp": FEATURES["sharp"].loc[NEW[:3]].set_axis(OLD[:3])}
    assert model.transform(renamed) == pytest.approx(model.transform(new("sharp"))[:3])
    assert len(model.neighbors_of(renamed, count=200)) == 3 * 80
    assert len(model.neighbors_of({"sharp": FEATURES["sharp"].loc[OLD[:3]]}, count=200)) == 3 * 79


def test_placing_by_a_useless_view_gets_a_warning(model):
    with pytest.warns(poe.DataWarning, match="'noise' say next to nothing"):
        model.transform(new("noise"))


def test_vectors_from_another_network_are_caught():
    vectors = pd.DataFrame(
        np.column_stack([FEATURES["sharp"], np.full((110, 8), 3.0)]), TRUTH.index
    )
    model = poe.MKPOE({"net": poe.Kernel(vectors, "cosine")}, beta=0.1).fit(asked(500))
    with pytest.raises(ValueError, match="expected 16 columns.*got 20"):
        model.transform({"net": pd.DataFrame(np.ones((2, 20)))})
    with pytest.warns(poe.DataWarning, match="next to nothing of 1 item"):
        model.transform({"net": [[0.0] * 8 + [1, -1] * 4]})
