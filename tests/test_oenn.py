import doctest
import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import poe
from benchmarks.harness import ROOT
from poe.solvers import geometry

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from benchmarks import gpu, gpu_checks  # noqa: E402
from poe.solvers import network  # noqa: E402

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="No CUDA device.")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
# Runs the command where only the standard library, the checkout, numpy, torch and torch's own needs can be imported.
BARE_HOST = """
import runpy, sys
from importlib import metadata
absent = {"poe_graphs", "poe_kernels", *metadata.packages_distributions()} - {
    "poe", "numpy", "torch", "torchgen", "functorch", "triton", "nvidia", "cuda",
    "filelock", "fsspec", "jinja2", "markupsafe", "mpmath", "networkx", "setuptools", "sympy", "typing_extensions",
}
assert {"numba", "pandas", "psutil", "pytest", "scipy", "sklearn"} <= absent
sys.modules.update(dict.fromkeys(absent - set(sys.modules) - sys.stdlib_module_names))
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


@pytest.mark.parametrize("name", gpu_checks.CHECKS | gpu_checks.CUDA_CHECKS)
@needs_cuda
def test_a_check_passes_on_cuda(name):
    found, passed = (gpu_checks.CHECKS | gpu_checks.CUDA_CHECKS)[name](torch.device("cuda"))
    assert passed, found


@pytest.mark.slow
def test_the_gpu_command_passes_on_the_cpu_with_only_torch_and_numpy():
    command = [sys.executable, "-c", BARE_HOST, "--device", "cpu", "--items", "50"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert all(f"\n| {name} | " in run.stdout for name in [*gpu_checks.CHECKS, "50 items, the whole fit"])


def test_the_gpu_command_says_when_there_is_no_gpu(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert gpu.main([]) == 2
    said = capsys.readouterr()
    assert not said.out and "no CUDA device" in said.err and "--device cpu" in said.err


@pytest.mark.parametrize("check", [lambda device: ("too far", False), lambda device: 1 / 0])
def test_the_gpu_command_fails_with_a_check_and_still_runs_the_rest(check, monkeypatch, capsys):
    monkeypatch.setattr(gpu_checks, "CHECKS", {"First": check, "Second": lambda device: ("fine", True)})
    monkeypatch.setattr(gpu, "benchmark", lambda device, n_items: [])
    assert gpu.main(["--device", "cpu"]) == 1
    said = capsys.readouterr()
    assert "| First | **failed**: " in said.out and "| Second | fine |" in said.out and "Failed: First." in said.err


@pytest.mark.parametrize(
    ("hardware", "n_items", "seconds", "passed"),
    [
        ("NVIDIA H100 80GB HBM3", 100_000, 9.9, True),
        ("NVIDIA H100 80GB HBM3", 100_000, 10.1, False),
        ("NVIDIA H100 80GB HBM3", 500_000, 60, True),
        ("Tesla T4", 100_000, 60, True),
        ("Tesla T4", 100_000, None, False),
    ],
)
def test_the_time_limit_is_for_the_full_size_on_an_h100(hardware, n_items, seconds, passed):
    assert gpu.meets_pass_mark(hardware, n_items, seconds) == passed


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("codes", ["random", "binary"])
@pytest.mark.parametrize("device", DEVICES)
def test_the_estimator_makes_the_fit_that_the_checks_make(device, codes, plane):
    answers = plane[1]
    model = poe.OENN(device=device, codes=codes, random_state=0, max_iter=5).fit(answers)
    points, _ = gpu_checks.fit(answers.quadruplets, 20, torch.device(device), codes=codes, max_epochs=5)
    assert np.array_equal(model.embedding_, geometry.principal_axes(points)) and device in model.solve_report_.solver


def test_an_epoch_reads_no_value_from_the_device():
    """Tensors on the meta device have no values, so any attempt to read one fails."""
    assert gpu_checks.epoch_does_not_wait(torch.device("meta"))[1]


@pytest.mark.parametrize(("device", "used", "avoided"), [("cpu", "add", "put"), ("meta", "put", "add")])
def test_gradients_are_summed_by_the_operation_that_is_deterministic_on_the_device(device, used, avoided):
    """The meta device takes the path of a GPU."""
    names = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            names.add(function.__name__)
            return function(*args, **kwargs or {})

    layers, inputs, batches, rng = gpu_checks.small_network(torch.device(device))
    optimiser = torch.optim.SGD([tensor for layer in layers for tensor in layer], 0.1)
    with Recorder():
        network.run_epoch(layers, inputs, batches, optimiser, rng)
    operations = " ".join(names)
    assert f"index_{used}" in operations and f"index_{avoided}" not in operations and "scatter" not in operations


@pytest.mark.parametrize("size", [3, 500])
def test_batches_hold_every_row_once(size, plane):
    rows, found = plane[1].quadruplets, []
    for items, positions, _ in network._batches(rows, np.ones(len(rows)), 20, size, "cpu", np.random.default_rng(0)):
        assert (items is None) == (size == 500)
        found += (positions if items is None else items[positions]).T.tolist()
    assert sorted(found) == sorted(rows.tolist())


def test_the_docstrings_example_runs():
    text = poe.OENN.__doc__.replace("# doctest: +SKIP", "")
    example = doctest.DocTestParser().get_doctest(text, {"np": np}, "OENN", None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_weights_decide_between_opposite_answers():
    answers = poe.Comparisons.from_quadruplets([(0, 1, 2, 3), (2, 3, 0, 1)], weights=[1, 4])
    assert poe.OENN(random_state=0).fit(answers).predict(answers).tolist() == [False, True]


def test_stopping_short_gives_a_warning(plane):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        poe.OENN(max_iter=2).fit(plane[1])


@pytest.mark.slow
def test_without_torch_a_model_scores_and_a_fit_names_the_extra(tmp_path):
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
poe.OENN().fit([(1, 2, 3)])
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.strip() == "1.0" and "poe-embed[neural]" in run.stderr
