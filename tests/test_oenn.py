import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

import poe
from benchmarks import studies

torch = pytest.importorskip("torch")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="No CUDA device.")


@pytest.mark.parametrize("codes", ["random", "binary"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_two_moons(codes, device):
    train, test = studies.simulated(make_moons(100, noise=0.05, random_state=0)[0], 5000)
    state = torch.get_rng_state()
    model = poe.OENN(device=device, codes=codes, random_state=0).fit(train)
    assert model.score(train) > 0.97 and model.score(test) > 0.96
    assert torch.equal(state, torch.get_rng_state()) and device in model.solve_report_.solver


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_cuda)])
def test_an_epoch_never_waits_for_the_device(device, plane):
    """Tensors on the meta device have no values, so any attempt to read one fails there too."""
    from poe.solvers import network

    rng, device = np.random.default_rng(0), torch.device(device)
    layers = [network._layer(4, 8, device, rng), network._layer(8, 2, device, rng)]
    batches = network._batches(plane[1].quadruplets, plane[1].weights, 500, device, rng)
    optimiser = torch.optim.Adam([tensor for layer in layers for tensor in layer], fused=device.type == "cuda")
    inputs = torch.ones((20, 4), device=device)
    forbid = torch.cuda.set_sync_debug_mode if device.type == "cuda" else str
    forbid("error")
    try:
        assert network.run_epoch(layers, inputs, batches, optimiser, rng).device.type == device.type
    finally:
        forbid("default")


def test_weights_decide_between_opposite_answers():
    answers = poe.Comparisons.from_quadruplets([(0, 1, 2, 3), (2, 3, 0, 1)], weights=[1, 4])
    assert poe.OENN(random_state=0).fit(answers).predict(answers).tolist() == [False, True]


def test_stopping_short_gives_a_warning(plane):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        poe.OENN(max_iter=2).fit(plane[1])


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
