"""The GPU's code on the CPU under a GPU's rules, against the compiled loops; and device choice."""

import json
import subprocess
import sys
import warnings
from unittest import mock

import numpy as np
import pytest
from sklearn.base import clone

import poe
from benchmarks import planted
from benchmarks.designs import simulate
from poe.compute import choosing
from poe.compute.arrays import to_host
from poe.fitting.estimator import fit_of
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import LOSSES, Setting
from poe.likelihood.observations import Observations
from poe.sdp import certificate
from tests.commands import run

torch = pytest.importorskip("torch")

from benchmarks import gpu_solver_checks  # noqa: E402
from poe.compute import torch_device  # noqa: E402
from tests.strict_cpu import strict_cpu  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
TORCH = choosing.choose_device("torch-cpu", is_large=False)
POINTS = np.random.default_rng(0).normal(size=(40, 2))
ANSWERS = poe.datasets.simulate_answers(POINTS, 1500, noise=0.3, random_state=0)
KERNELS = {
    "place": poe.Kernel(np.c_[POINTS, POINTS[::-1]], "rbf"),
    "axis": poe.Kernel(POINTS[:, :1], "linear"),
}


def on_both(model, answers=ANSWERS):
    with strict_cpu():
        on_torch = clone(model).set_params(device="torch-cpu").fit(answers)
    return on_torch, clone(model).set_params(device="cpu").fit(answers)


@pytest.mark.parametrize(
    ("kind", "loss"),
    [(kind, "logistic") for kind in ("triplet", "odd", "central", "choice")]
    + [(kind, loss) for kind in ("triplet", "ranking") for loss in (*LOSSES[1:], "oenn")],
)
@pytest.mark.parametrize("dimension", [2, 6])
def test_the_objective_is_that_of_the_compiled_loops(kind, loss, dimension):
    questions = simulate(kind, POINTS, 400, 0.4, 0, weights=np.arange(400) % 3 + 1).questions
    setting = Setting(dimension, 0.3, PowerLaw(0.75, 2.0), 0.05)
    vector = np.random.default_rng(1).normal(size=40 * dimension).astype(np.float32)
    expected, expected_gradient = setting.objective(Observations(questions, 40, loss))(vector)
    with strict_cpu():
        value, gradient = setting.objective(Observations(questions, 40, loss, TORCH))(
            TORCH.put(vector)
        )
    assert value == pytest.approx(expected, rel=1e-5)
    assert to_host(gradient) == pytest.approx(
        expected_gradient, abs=1e-4 * float(np.abs(expected_gradient).max())
    )


@pytest.mark.parametrize("kind", ["grid", "ranking", "tied ranking", "rating"])
def test_a_row_loss_fits_and_calibrates_questions_of_every_kind(kind, monkeypatch):
    monkeypatch.setattr("poe.direct.search._ENOUGH_TO_CALIBRATE", 30)  # So that one fold is enough.
    answers = simulate(kind, POINTS[:12], 200, 0.2, 0)
    on_torch, on_cpu = on_both(poe.OrdinalEmbedding(2, "ste", 1.0, 1, random_state=0), answers)
    assert on_torch.evaluate(answers).log_loss == pytest.approx(
        on_cpu.evaluate(answers).log_loss, rel=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("ask", [planted.at_random, planted.near_neighbours])
def test_the_whole_search_finds_the_cpus_map(ask, monkeypatch):
    monkeypatch.setattr("poe.direct.search._ENOUGH_TO_CHOOSE", 500)  # So that one fold is enough.
    points, answers = planted.Planted(ask, 60, 2, answers_each=50, noise=0.2).study(0)[:2]
    on_torch, on_cpu = on_both(
        poe.OrdinalEmbedding(n_init=1, noise_power=1, random_state=0), answers
    )
    assert on_torch.solve_report_.solver == "l-bfgs on torch-cpu"
    assert on_torch.n_components_ == 2
    assert on_cpu.n_components_ == 2
    assert poe.align(on_torch, on_cpu).distance < 1e-3
    assert poe.align(on_torch, points).distance < 0.1
    assert on_torch.predict_proba(answers) == pytest.approx(on_cpu.predict_proba(answers), abs=0.05)


@pytest.mark.parametrize(
    "model",
    [
        poe.POE(beta=0.2),
        poe.POE(beta=0.1, loss="hinge", penalty="trace", tol=1e-2),
        poe.POE(beta=0.2, tol=1e-5),
        poe.MKPOE(KERNELS, beta=0.1),
        poe.MKPOE(KERNELS, beta=0.02, combine="separate", loss="hinge", tol=1e-2),
    ],
    ids=["soft", "hinge on the trace", "in double precision", "a sum", "the papers'"],
)
def test_each_devices_bound_holds_for_the_others_objective(model):
    on_torch, on_cpu = on_both(model)
    ours = on_torch.solve_report_
    theirs = on_cpu.solve_report_
    assert ours.solver == "low-rank on torch-cpu"
    assert ours.status == "optimal"
    assert ours.bound <= theirs.objective
    assert theirs.bound <= ours.objective
    assert np.array_equal(on_torch.graph_.quadruplets, on_cpu.graph_.quadruplets)
    assert on_torch.embedding_.dtype == float
    assert poe.align(on_torch, on_cpu).distance < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [poe.POE(2, beta="auto", tol=1e-2), poe.MKPOE(KERNELS)],
    ids=["soft, of two axes", "MK-POE"],
)
def test_the_search_for_beta_finds_the_cpus(model, monkeypatch):
    monkeypatch.setattr("poe.fitting.folds._ENOUGH_TO_TUNE", 300)  # So that one fold is enough.
    on_torch, on_cpu = on_both(clone(model).set_params(random_state=0))
    assert on_torch.beta_ == pytest.approx(on_cpu.beta_, rel=0.05)
    assert on_torch.score(ANSWERS) == pytest.approx(on_cpu.score(ANSWERS), abs=0.005)


def test_a_solve_by_products_alone_keeps_its_vectors_on_the_device_and_proves_in_double_precision(
    monkeypatch,
):
    monkeypatch.setattr(certificate, "MOST_TO_DECOMPOSE", 100)
    answers, _ = gpu_solver_checks.small_study(700)
    precisions = set()
    limit = certificate.lowest_eigenvalue_limit

    def watched(times, *arguments, **options):
        def recorded(vector):
            image = times(vector)
            precisions.update({vector.dtype, image.dtype})
            return image

        return limit(recorded, *arguments, **options)

    monkeypatch.setattr(certificate, "lowest_eigenvalue_limit", watched)
    with strict_cpu() as record:
        report = poe.POE(beta=0.2, tol=1e-2, device="torch-cpu").fit(answers).solve_report_
    assert precisions == {torch.float64}
    assert report.status == "optimal"
    assert report.bound <= poe.POE(beta=0.2, tol=1e-4).fit(answers).solve_report_.objective
    assert report.iterations > 20
    # The graph's three arrays, and the map.
    assert sum(size >= len(answers) for size in record.read) == 4


def test_a_direct_fit_moves_no_more_for_taking_more_steps():
    def moved(max_iter):
        model = poe.OrdinalEmbedding(
            2, alpha=0.3, n_init=1, noise_power=1, random_state=0, max_iter=max_iter
        )
        with strict_cpu() as record, mock.patch("poe.support.notice.warn"):
            model.set_params(device="torch-cpu").fit(ANSWERS[:25])
        return model.solve_report_.iterations, sum(record.read), sum(record.sent)

    few, *of_few = moved(1)
    many, *of_many = moved(100)
    assert many > few + 3
    assert of_few == of_many


@pytest.mark.slow
@pytest.mark.parametrize("method", ["direct", "soft POE", "MK-POE"])
def test_the_memory_estimate_is_above_the_tensors_of_a_fit(method):
    answers, kernels = gpu_solver_checks.small_study(2500, 20)
    estimates = []
    remember = mock.patch.object(
        torch_device.TorchDevice, "require_memory", lambda _, size, *w: estimates.append(size)
    )
    with (
        remember,
        mock.patch("poe.direct.search._ENOUGH_TO_CALIBRATE", 500),
        strict_cpu() as record,
    ):
        gpu_solver_checks.estimator(method, kernels, "torch-cpu").fit(answers)
    assert record.peak < max(estimates) < 3 * record.peak


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda tensor: np.sqrt(tensor), "numpy reads"),
        (lambda tensor: tensor[np.arange(2)], "on the host"),
        (lambda tensor: torch.zeros(3), "without naming the device"),
        (
            lambda tensor: tensor.index_add(0, TORCH.put(np.arange(3)), tensor),
            "differs between runs",
        ),
    ],
)
def test_the_strict_cpu_catches_what_a_gpu_would_not_take(fault, message):
    with pytest.raises(AssertionError, match=message), strict_cpu():
        fault(TORCH.put(np.ones(3)))


def test_the_networks_loss_through_torchs_pairs_gives_the_same_map(monkeypatch):
    # Where the CPU has bfloat16, Muon uses it. Its rounding would turn the last bit of a gradient
    # into a visibly different step, and so hide what is compared here.
    monkeypatch.setattr(torch_device, "quickest_precision", lambda device: torch.float32)
    model = poe.OENN(2, alpha=0.01, max_iter=6, random_state=0)
    with mock.patch("poe.support.notice.warn"):
        on_torch, on_cpu = (
            clone(model).set_params(device=name).fit(ANSWERS) for name in ("torch-cpu", "cpu")
        )
    assert poe.align(on_torch, on_cpu).distance < 1e-4
    assert on_torch.solve_report_.solver == "muon on torch-cpu"


with warnings.catch_warnings(action="ignore", category=poe.DataWarning):
    TIED = poe.Comparisons.from_responses([(1, 2, 3), (2, 3, 4), (1, 3, 4)], [1, -1, 0])
UNSERVED = [
    (
        poe.OrdinalEmbedding(),
        simulate("ranking", POINTS, 20, 0.4, 0),
        "ranking questions under the logistic loss",
    ),
    (
        poe.OrdinalEmbedding(),
        simulate("rating", POINTS, 20, 0.4, 0),
        "rating questions under the logistic loss",
    ),
    (poe.OrdinalEmbedding(), TIED, "ties under the logistic loss"),
    (poe.OrdinalEmbedding(2, kernels=KERNELS), ANSWERS[:20], "ordinal embedding with features"),
    (poe.POE(), ANSWERS[:20], "POE's hard problem"),
    (poe.POE(beta=1.0, solver="scs"), TIED, "solver='scs'"),
    (poe.MKPOE(KERNELS, diagonal=True, beta=1.0), ANSWERS[:20], "diagonal=True"),
    (poe.MKPOE(KERNELS, "variance", beta=1.0), ANSWERS[:20], "objective='variance'"),
]


@pytest.fixture
def gpu(monkeypatch):
    """A GPU that seems to work, and for which any study is large enough. It is really the CPU."""

    class Stand(torch_device.TorchDevice):
        def __init__(self, device):
            super().__init__(torch.device("cpu"))
            self.name = "cuda"

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch_device, "_find_problem", lambda device: None)
    monkeypatch.setattr(torch_device, "TorchDevice", Stand)
    monkeypatch.setattr("poe.direct.estimator._ROWS_FOR_A_GPU", 1)
    monkeypatch.setattr("poe.sdp.soft_margins._ROWS_FOR_A_GPU", 1)


@pytest.mark.parametrize(("model", "answers", "what"), UNSERVED, ids=[each[2] for each in UNSERVED])
def test_what_a_gpu_does_not_serve_is_refused_by_name_and_left_on_the_cpu_by_auto(
    model, answers, what, gpu
):
    with pytest.raises(
        ValueError, match=f"^device='cuda' does not serve {what}. Use device='auto' or device='cpu'"
    ):
        clone(model).set_params(device="cuda").fit(answers)
    assert " on " not in clone(model).fit(answers).solve_report_.solver


SERVED = [poe.OrdinalEmbedding(2, n_init=1), poe.POE(beta=0.5), poe.MKPOE(KERNELS, beta=0.1)]


@pytest.mark.parametrize("model", SERVED, ids=["direct", "soft", "MK-POE"])
def test_auto_takes_a_gpu_for_a_large_study_and_its_refits_but_not_once_it_is_saved(
    model, gpu, tmp_path
):
    model = clone(model).fit(ANSWERS[:25])
    assert model.solve_report_.solver.endswith(" on cuda")
    assert fit_of(model).recipe().estimator.device == "cuda"
    assert fit_of(model).recipe().workers(8) == 1
    model.save(tmp_path / "model.poe")
    assert fit_of(poe.load(tmp_path / "model.poe")).recipe().estimator.device == "cpu"
    with choosing.in_place_of_auto("cpu"):
        assert " on " not in clone(model).fit(ANSWERS[:25]).solve_report_.solver


@pytest.mark.parametrize("model", SERVED, ids=["direct", "soft", "MK-POE"])
def test_running_out_of_memory_gives_one_clear_error(model, gpu, monkeypatch):
    failure = torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.functional, "embedding_bag", mock.Mock(side_effect=failure))
        with pytest.raises(
            poe.TooLargeError, match="items.* ran out of memory on .*Use device='cpu'"
        ) as caught:
            clone(model).fit(ANSWERS[:25])
    assert caught.value.__suppress_context__
    monkeypatch.setattr(torch_device, "free_gpu_memory", lambda device: 100)
    with pytest.raises(poe.TooLargeError, match="of GPU memory, and 0.0 GB is free"):
        clone(model).fit(ANSWERS[:25])


@pytest.mark.slow
def test_auto_imports_no_torch_for_a_small_study_or_without_a_driver():
    program = """
import sys, poe
from poe.compute import choosing
rows = poe.datasets.simulate_answers(range(8), 25, random_state=0)
poe.OrdinalEmbedding(2).fit(rows), poe.POE(beta=1.0).fit(rows)
choosing._DRIVER = "no-such-driver"
assert choosing.choose_device("auto", is_large=True).is_host
assert "torch" not in sys.modules
sys.modules["torch"] = None
try:
    poe.POE(beta=1.0, device="cuda").fit(rows)
except ImportError as error:
    print(error)
"""
    said = subprocess.check_output([sys.executable, "-W", "ignore", "-c", program], text=True)
    assert said == "device='cuda' needs torch. Run: pip install 'poe-embed[neural]'\n"


def test_a_saved_network_is_refitted_without_the_gpu_that_it_names(tmp_path):
    with mock.patch("poe.support.notice.warn"):
        model = poe.OENN(2, "cpu", 0, alpha=0, max_iter=2).fit(ANSWERS)
    model.set_params(device="cuda:7").save(tmp_path / "model.poe")
    recipe = fit_of(poe.load(tmp_path / "model.poe")).recipe()
    assert recipe.fit(ANSWERS, 0).points.shape == (40, 2)


def test_a_comparison_leaves_an_estimator_on_a_device_of_its_own():
    result = poe.compare(
        ANSWERS[:200], {"own": poe.POE(device="cpu")}, n_splits=2, device="torch-cpu"
    )
    assert result.models["own"].device == "cpu"


def test_the_commands_take_a_device(tmp_path):
    path = tmp_path / "answers.csv"
    ANSWERS[:300].to_frame().to_csv(path, index=False)
    fit = "fit", path, "-o", tmp_path / "out", "--no-report", "--device", "torch-cpu"
    assert (
        "low-rank on torch-cpu"
        in run(*fit, "--method", "soft-poe", "--set", "beta=0.3", "--json").stdout
    )
    for method in ("poe", "sparse"):
        assert "--device torch-cpu does not serve" in " ".join(
            run(*fit, "--method", method, status=2).stderr.split()
        )
    assert "--device must be" in run(*fit, "--device", "tpu", status=2).stderr
    methods = "--method", "soft-poe", "--method", "poe", "--set", "soft-poe.beta=0.3", "--folds", 2
    rows = json.loads(run("compare", path, *methods, "--device", "torch-cpu", "--json").stdout)[
        "methods"
    ]
    assert rows["soft-poe"]["gap"] < 1e-3
    assert rows["soft-poe"]["note"] == "It ran on torch-cpu."
    assert "does not serve POE's hard problem" in rows["poe"]["note"]
