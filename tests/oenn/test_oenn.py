"""OENN: its formulas, its choice of settings, features, and its network."""

import doctest
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import ConvergenceWarning

import poe
from poe.fitting.estimator import fit_of
from poe.oenn.design import NetworkDesign, draw_codes
from poe.oenn.network import Network

torch = pytest.importorskip("torch")

from poe.oenn import optimisers
from poe.oenn import training as network
from poe.oenn.torch_module import EmbeddingNetwork

simulate = poe.datasets.simulate_answers
CPU = torch.device("cpu")
STIFFNESS = np.linspace(0, 0.1, 120).reshape(60, 2)


def untrained(inputs, alpha, batch_size=60):
    """The objective of a first network, and what a formula needs to repeat it."""
    rng = np.random.default_rng(0)
    weights = np.arange(60) % 3 + 1.0
    codes = 4 * rng.normal(size=(12, 5))
    rows = np.array([rng.permutation(12)[:4] for _ in range(60)])
    design = NetworkDesign.choose(12, 2, inputs, 5, 16, batch_size)
    start = Network.at_random(design.layer_sizes(), rng, with_linear_path=design.has_features)
    given = network.TrainingSettings(alpha, stiffness=STIFFNESS)
    training = network.Training(start, design, codes, rows, weights, given, CPU, rng)
    distances = squareform(pdist(start(codes)))
    i, j, k, l = rows.T
    return (
        float(training.run_epoch(0.0)),
        start,
        start(codes),
        distances[i, j],
        distances[k, l],
        weights,
    )


@pytest.mark.parametrize(("alpha", "batch_size"), [(0, 60), (0, 7), (0.3, 60), (0.3, 7)])
def test_the_loss_on_codes_is_the_papers_mean_hinge_plus_alpha_times_the_springs(alpha, batch_size):
    objective, _, _, near, far, weights = untrained("random", alpha, batch_size)
    hinges = np.maximum(near - far + 1, 0)
    assert hinges.min() == 0
    penalty = np.sum(STIFFNESS * np.column_stack([near, far]) ** 2) / 12
    assert objective == pytest.approx(
        np.average(hinges, weights=weights) + alpha * penalty, rel=1e-5
    )


def test_layers_learn_a_curved_map_from_few_noisy_answers_under_a_strong_penalty():
    """Trained under that penalty from the start, they fall silent, and the map is nearly linear."""
    features = np.random.default_rng(0).normal(size=(600, 8))
    points = np.column_stack(
        [2 * np.abs(features[:, 0]), features[:, 1] * features[:, 2], features[:, 3]]
    )
    train = simulate(points[:300], 4000, noise=0.6, random_state=1)
    test = simulate(points[300:], 5000, random_state=2)
    model = poe.OENN(
        4, alpha=1.5e-3, kernels={"x": poe.Kernel(features, "linear")}, random_state=0
    ).fit(train)
    assert model.score(np.asarray(test) + 300) > 0.87


def test_the_loss_on_features_is_logistic_plus_alpha_times_the_squared_weights():
    objective, start, _, near, far, weights = untrained("features", 0.01)
    penalty = np.sum(start.linear**2) + 4 * sum(np.sum(each**2) for each in start.matrices)
    losses = np.logaddexp(0, near**2 - far**2)
    assert objective == pytest.approx(
        np.average(losses, weights=weights) + 0.01 * penalty, rel=1e-5
    )


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 6), min_size=5, max_size=5), st.booleans())
def test_the_network_is_three_relu_layers_and_a_linear_one_in_numpy_and_in_torch(
    sizes, with_linear_path
):
    rng = np.random.default_rng(0)
    weights = Network.at_random(sizes, rng, with_linear_path=with_linear_path)
    inputs = hidden = rng.standard_normal((7, sizes[0]), dtype=np.float32)
    for matrix, bias in zip(weights.matrices[:3], weights.biases):
        hidden = np.maximum(hidden @ matrix + bias, 0)
    expected = (
        hidden @ weights.matrices[3]
        + weights.biases[3]
        + (inputs @ weights.linear if with_linear_path else 0)
    )
    assert weights(inputs) == pytest.approx(expected, abs=1e-5)
    assert EmbeddingNetwork(weights, CPU)(torch.tensor(inputs)).detach().numpy() == pytest.approx(
        expected, abs=1e-5
    )


def test_adam_takes_the_papers_steps():
    rng = np.random.default_rng(0)
    rates = np.repeat([0.1, 0.3], [6, 4])
    tensors = [torch.zeros(shape, requires_grad=True) for shape in [(3, 2), (4,)]]
    adam = optimisers.Adam(tensors, [0.1, 0.3])
    expected, mean, square = np.zeros((3, 10))
    for step, gradient in enumerate(rng.normal(size=(5, 10)), 1):
        for tensor, own in zip(tensors, np.split(gradient, [6])):
            tensor.grad = torch.tensor(own, dtype=torch.float32).view_as(tensor)
        adam.step(0.5)
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.99 * square + 0.01 * gradient**2
        expected -= 0.5 * rates * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
    assert torch.cat([each.ravel() for each in tensors]).tolist() == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("shape", [(20, 20), (30, 8), (8, 30)])
def test_muons_step_has_the_gradients_singular_vectors_and_nearly_equal_values(shape):
    gradient = np.random.default_rng(0).normal(size=shape)
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    values = (
        left.T
        @ optimisers.orthogonalised(torch.tensor(gradient)[None], torch.float32)[0].numpy()
        @ right.T
    )
    assert values == pytest.approx(np.diag(np.diag(values)), abs=1e-4)
    assert np.diag(values) == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize(
    ("n_items", "dimension", "inputs", "width"),
    [
        (1000, 3, "binary", 120 + 2 * 3 * 10),
        (100, 2, "random", 64),
        (10_000, 4, "random", 1.5 * 200),
        (250_000, 4, "random", 23 * 64),
    ],
)
def test_the_width_has_a_floor_and_then_grows_with_the_root_of_the_items(
    n_items, dimension, inputs, width
):
    assert NetworkDesign.choose(n_items, dimension, inputs).layer_sizes()[1:] == [
        width,
        width,
        width,
        dimension,
    ]


def test_a_seed_gives_the_codes_that_saved_models_were_trained_on():
    assert draw_codes("random", 2, 2, 5).ravel() == pytest.approx(
        [-0.3565, -1.1405, -1.1376, -0.6755], abs=1e-4
    )
    assert len(np.unique(draw_codes("binary", 100, 7, 5), axis=0)) == 100


@pytest.fixture(scope="module")
def noisy():
    """Three true dimensions, and few answers for their noise."""
    points = np.random.default_rng(0).normal(size=(80, 3))
    return simulate(points, 3000, noise=0.5, random_state=1), simulate(
        points, 20_000, random_state=2
    )


def test_the_chosen_penalty_and_dimension_predict_as_well_as_the_direct_solver(noisy):
    train, test = noisy
    model = poe.OENN("auto", random_state=0).fit(train)
    assert model.n_components_ == 3
    assert model.score(test) > poe.OrdinalEmbedding(random_state=0).fit(train).score(test) - 0.015


def test_the_penalty_keeps_needless_axes_from_fitting_noise(noisy):
    train, test = noisy
    chosen, free = (poe.OENN(10, alpha=alpha, random_state=0).fit(train) for alpha in ("auto", 0))
    assert chosen.alpha_ > 0
    assert chosen.score(test) > free.score(test) + 0.03
    assert fit_of(chosen).recipe().estimator.alpha == chosen.alpha_


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_line_is_not_folded(seed):
    answers = simulate(np.arange(30.0), 1500, noise=0.5, random_state=seed)
    line = poe.OENN(1, random_state=seed).fit(answers).embedding_[:, 0]
    assert abs(np.corrcoef(line, np.arange(30))[0, 1]) > 0.97


def test_a_network_that_cannot_hold_the_map_gets_a_warning(noisy):
    with pytest.warns(poe.DataWarning, match="too few to place every item freely. Raise width"):
        poe.OENN(width=4, alpha=0, random_state=0).fit(noisy[0])


def test_a_penalty_that_draws_the_map_into_a_point_gets_a_warning(plane):
    with pytest.warns(poe.DataWarning, match="one point. Lower alpha"):
        poe.OENN(alpha=10.0, width=8, kernels={"place": poe.Kernel(plane[0])}, random_state=0).fit(
            plane[1]
        )


def test_the_module_can_be_trained_further_and_leaves_the_model_as_it_was(plane):
    model = poe.OENN(alpha=0.01, width=16, random_state=0).fit(plane[1])
    with torch.inference_mode():
        optimiser = torch.optim.SGD(model.network_.parameters(), 1e-3)
    inputs = torch.from_numpy(model.network_inputs())
    before = model.embedding_.copy()
    sizes = []
    for _ in range(2):
        (size := model.network_(inputs).square().mean()).backward()
        optimiser.step()
        sizes.append(size.item())
    assert sizes[1] < sizes[0]
    assert np.array_equal(model.embedding_, before)


def test_coin_flips_get_a_warning():
    rng = np.random.default_rng(0)
    with pytest.warns(poe.DataWarning, match="no structure"):
        poe.OENN("auto", random_state=0).fit([rng.permutation(30)[:3] for _ in range(1500)])


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")]
)
def test_the_callers_modes_do_not_change_a_fit(mode, plane):
    model = poe.OENN(width=16, alpha=0.01, random_state=0)
    with mode():
        inside = model.fit_transform(plane[1])
    assert np.array_equal(inside, model.fit_transform(plane[1]))


def curved_study(n_items, n_answers, seed):
    """One axis is a product of two features, which no linear map can give.

    The last 40 items are in no answer.
    """
    one, other = np.random.default_rng(seed).normal(size=(2, n_items + 40, 2))
    points = np.column_stack([one[:, 0] * one[:, 1], other[:, 0]])
    names = [f"n{n:03}" for n in range(n_items + 40)]
    tables = {"one": pd.DataFrame(one, names), "other": pd.DataFrame(other, names)}
    truth = pd.DataFrame(points, names)
    train = simulate(truth[:-40], n_answers, noise=0.2, random_state=seed)
    kernels = {name: poe.Kernel(table, "linear") for name, table in tables.items()}
    return tables, kernels, train, simulate(truth[-40:], 3000, random_state=seed)


@pytest.fixture(scope="module")
def featured():
    tables, kernels, train, test = curved_study(100, 2000, 0)
    return (
        poe.OENN(2, alpha=5e-4, width=32, kernels=kernels, random_state=0).fit(train),
        tables,
        train,
        test,
    )


@pytest.mark.slow
def test_the_layers_place_unseen_items_where_a_linear_map_cannot():
    _, kernels, train, test = curved_study(150, 4000, 1)
    model = poe.OENN("auto", kernels=kernels, random_state=0).fit(train)
    assert model.score(test) > max(
        poe.MKPOE(kernels, random_state=0).fit(train).score(test) + 0.1, 0.85
    )


def test_transform_gives_known_items_their_places_and_new_items_neighbours(featured):
    model, tables, _, _ = featured
    assert model.transform(tables)[:100] == pytest.approx(model.embedding_, abs=1e-8)
    twin = {name: table.iloc[[7]].set_axis(["twin"]) for name, table in tables.items()}
    assert model.neighbors_of(twin, 3)["neighbor"][0] == "n007"
    assert model.transform({"other": tables["other"]}).shape == (140, 2)


def test_the_torch_module_gives_the_map_and_passes_gradients(featured):
    model, tables, _, _ = featured
    for each in (model, model.aligned_to(-model.to_frame())):
        inputs = torch.tensor(each.network_inputs(tables), requires_grad=True)
        points = each.network_(inputs)
        assert points.detach().numpy() == pytest.approx(each.transform(tables), abs=1e-4)
    points[0, 0].backward()
    assert inputs.grad[0].abs().min() > 0
    assert not inputs.grad[1:].any()
    with pytest.raises(ValueError, match="needs every view.*'one'"):
        model.network_inputs({"other": tables["other"]})


@pytest.mark.parametrize("codes", ["random", "binary"])
def test_a_saved_network_on_codes_still_gives_its_map(codes, plane, tmp_path):
    poe.OENN(codes=codes, width=16, alpha=0.01, random_state=0).fit(plane[1]).save(
        tmp_path / "model.poe"
    )
    model = poe.load(tmp_path / "model.poe")
    points = model.network_(torch.from_numpy(model.network_inputs()))
    assert points.detach().numpy() == pytest.approx(model.embedding_, abs=1e-4)
    with pytest.raises(ValueError, match="without features"):
        model.transform({"size": [[1.0]]})


def test_an_older_model_keeps_its_method_and_says_that_it_has_no_network():
    model = poe.load(Path(__file__).parents[1] / "fixtures" / "v2/oenn.poe")
    assert (model.alpha, model.alpha_, model.optimizer) == (0, 0, "adam")
    with pytest.raises(AttributeError, match="without its network"):
        model.network_  # noqa: B018


def test_items_without_features_are_refused_or_counted(featured):
    _, tables, train, _ = featured
    kernels = {"one": poe.Kernel(tables["one"].drop("n003"), "linear")}
    with pytest.raises(ValueError, match="n003.*missing='drop'"):
        poe.OENN(kernels=kernels).fit(train)
    with pytest.warns(poe.DataWarning, match="naming 1 item without features"):
        model = poe.OENN(alpha=0.01, width=8, kernels=kernels, missing="drop").fit(train)
    assert len(model.items_) == 99


def test_features_that_tell_no_items_apart_are_refused(plane):
    same = poe.Kernel(np.ones((20, 2)), "linear", items=plane[1].items)
    with pytest.raises(ValueError, match="same for every item"):
        poe.OENN(kernels={"same": same}).fit(plane[1])


def test_the_docstrings_example_runs():
    text = poe.OENN.__doc__.replace("# doctest: +SKIP", "")
    example = doctest.DocTestParser().get_doctest(text, {"np": np}, "OENN", None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("seed", range(6))
def test_weights_decide_between_opposite_answers(seed):
    answers = poe.Comparisons.from_quadruplets([(0, 1, 2, 3), (2, 3, 0, 1)], weights=[1, 4])
    assert poe.OENN(random_state=seed).fit(answers).predict(answers).tolist() == [False, True]


def test_stopping_short_gives_a_warning(plane):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        poe.OENN(max_iter=2).fit(plane[1])


@pytest.mark.slow
def test_without_torch_a_model_scores_and_a_fit_names_the_extra(tmp_path, featured):
    featured[0].save(tmp_path / "featured.poe")
    poe.OENN(random_state=0).fit([(1, 2, 3)]).save(tmp_path / "model.poe")
    script = """
import sys
class NoTorch:
    def find_spec(self, name, *_):
        if name in ("torch", "cvxpy"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoTorch())
import poe
print(poe.load("model.poe").score([(1, 2, 3)]))
print(*poe.load("featured.poe").transform({"one": [[1.0, 2.0]], "other": [[0.0, 1.0]]})[0])
poe.OENN().fit([(1, 2, 3)])
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    expected = featured[0].transform({"one": [[1.0, 2.0]], "other": [[0.0, 1.0]]})[0]
    assert list(map(float, run.stdout.split())) == pytest.approx([1.0, *expected])
    assert "poe-embed[neural]" in run.stderr
