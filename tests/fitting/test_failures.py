"""Bad settings, huge weights, solvers that fail and short memory each give one clear message."""

import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

import poe
from poe.answers.inputs import MOST_WEIGHT
from poe.study.methods import METHODS
from poe.support import checks
from tests.commands import run

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(8, 2))
ANSWERS = poe.datasets.simulate_answers(POINTS, 150, random_state=0)
KERNELS = {"place": poe.Kernel(POINTS, "linear", items=range(8))}
GB = 10**9


def make(method, **settings):
    if method == "oenn":
        pytest.importorskip("torch")
    usual = {"kernels": KERNELS, "beta": 1.0} if method == "mkpoe" else {}
    return METHODS[method].estimator(**{"random_state": 0} | usual | settings)


@pytest.mark.parametrize("method", [name for name in METHODS if "-" not in name])
@pytest.mark.parametrize(
    "value",
    ["abc", "", -1.5, np.nan, np.inf, 1j, {1, 2}, np.ones((3, 3)), pd.DataFrame(POINTS), object],
    ids=type,
)
def test_every_setting_refuses_nonsense_by_name(method, value):
    for name in make(method).get_params():
        with pytest.raises(ValueError, match=f"^{name} must be .+, not ") as error:
            make(method, **{name: value}).fit(ANSWERS)
        assert str(error.value).partition(", not ")[2].startswith(repr(value)[:8]), name


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        ("mkpoe", "diagonal", "no"),
        ("mkpoe", "clean", 2),
        ("mkpoe", "kernels", {}),
        ("mkpoe", "kernels", None),
        pytest.param("mkpoe", "beta", 10**400, id="beyond a float"),
        ("sparse", "kernels", {"place": POINTS}),
        ("ordinal", "n_jobs", True),
        ("poe", "random_state", -1),
        ("mlds", "random_state", True),
        ("oenn", "device", "meta"),
    ],
)
def test_a_near_miss_is_refused(method, name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        make(method, **{name: value}).fit(ANSWERS)


@pytest.mark.parametrize("setting", ["diagonal=no", "random_state=abc"])
def test_the_command_names_a_bad_setting(setting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ANSWERS.quadruplets[:, [0, 1, 3]], columns=["anchor", "closer", "farther"]).to_csv(
        "a.csv", index=None
    )
    pd.DataFrame(POINTS, columns=["x", "y"]).rename_axis("item").to_csv("place.csv")
    said = run(
        "fit", "a.csv", "--method", "mkpoe", "--features", "p=place.csv", "--set", setting, status=2
    ).stderr
    name, value = setting.split("=")
    assert {"diagonal": "diagonal=...) must be", "random_state": "--seed must be"}[name] in said
    assert repr(value) in said


@pytest.mark.parametrize("flag", [np.True_, np.False_, 1, 0])
def test_a_flag_may_be_a_number_or_numpys(flag):
    assert (
        make("mkpoe", diagonal=flag, clean=flag).fit(ANSWERS).solve_report_.solver == "highs"
    ) == flag


@pytest.mark.parametrize(
    "seed",
    [
        np.int64,
        np.random.default_rng,
        np.random.RandomState,
        np.random.SeedSequence,
        np.random.PCG64,
    ],
)
def test_any_of_numpys_seeds_repeats_a_fit(seed, tmp_path):
    one, other = (
        make("ordinal", n_components=2, random_state=seed(3), n_jobs=n).fit(ANSWERS)
        for n in (-1, 2.0)
    )
    assert np.array_equal(one.embedding_, other.embedding_)
    one.save(tmp_path / "model.poe")
    assert poe.load(tmp_path / "model.poe").fit(ANSWERS).score(ANSWERS) > 0.9


@pytest.mark.parametrize("name", ["weight", "margin"])
@pytest.mark.parametrize("value", [1e40, np.inf, 2 * MOST_WEIGHT])
def test_a_huge_weight_or_margin_is_refused(name, value):
    with pytest.raises(
        ValueError,
        match=f"Row 1 .* {name} must be at most 1e.12, because fits use single precision",
    ):
        poe.Comparisons.from_triplets([(1, 2, 3), (2, 1, 3)], **{f"{name}s": [1, value]})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", ["ordinal", "poe", "mkpoe"])
def test_the_largest_weight_can_be_fitted(method):
    rows = ANSWERS.items[ANSWERS.quadruplets]
    heavy = poe.Comparisons.from_quadruplets(rows, weights=MOST_WEIGHT, margins=MOST_WEIGHT)
    assert make(method, n_components=7).fit(heavy).score(ANSWERS) > 0.9


@pytest.fixture(scope="module")
def low_cap():
    """Below the closed form's range, where only a solver can tell whether there is an embedding."""
    return 0.95 * make("poe", cap="tight").fit(ANSWERS).cap_


def make_solver_report(monkeypatch, solver, status):
    """Let the real solver run, and change only the status that it returns."""
    from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC

    kind = type(SOLVER_MAP_CONIC[solver.upper()])
    solve = kind.solve_via_data

    def changed(*arguments, **options):
        found = solve(*arguments, **options)
        if solver == "scs":
            return found | {"info": found["info"] | {"status_val": status}}
        fields = {name: getattr(found, name) for name in dir(found) if not name.startswith("_")}
        return SimpleNamespace(**fields | {"status": status})

    monkeypatch.setattr(kind, "solve_via_data", changed)


def assert_fails(model):
    with pytest.raises(
        ValueError, match=f"^The solver '{model.solver}' failed .*solver='auto'"
    ) as error:
        model.fit(ANSWERS)
    assert "infeasible" not in str(error.value).lower()
    assert "no embedding" not in str(error.value).lower()


@pytest.mark.parametrize(
    ("solver", "status"),
    [
        *(
            ("clarabel", status)
            for status in ("NumericalError", "InsufficientProgress", "AlmostPrimalInfeasible")
        ),
        ("clarabel", "DualInfeasible"),
        *(("scs", status) for status in (-1, -3, -4, -6, -7)),
    ],
)
def test_a_solver_without_a_proof_has_failed(solver, status, low_cap, monkeypatch):
    make_solver_report(monkeypatch, solver, status)
    assert_fails(make("poe", solver=solver, cap=low_cap))
    assert_fails(make("mkpoe", solver=solver))


@pytest.mark.parametrize(("solver", "status"), [("clarabel", "PrimalInfeasible"), ("scs", -2)])
def test_infeasibility_is_believed_only_where_it_is_possible(solver, status, low_cap, monkeypatch):
    make_solver_report(monkeypatch, solver, status)
    with pytest.raises(ValueError, match="is infeasible.*works"):
        make("poe", solver=solver, cap=low_cap).fit(ANSWERS)
    assert_fails(make("poe", solver=solver))
    assert_fails(make("mkpoe", solver=solver))


def test_a_panic_in_clarabel_is_a_failure(monkeypatch):
    def panic(*_):
        raise type("PanicException", (BaseException,), {"__module__": "pyo3_runtime"})(
            "Eigval error"
        )

    monkeypatch.setattr("clarabel.DefaultSolver", panic)
    assert_fails(make("poe", solver="clarabel"))


def test_moseks_unknown_status_is_a_failure(low_cap, monkeypatch):
    mosek = pytest.importorskip("mosek")
    monkeypatch.setattr(mosek.Task, "optimize", lambda *_: mosek.rescode.trm_stall)
    monkeypatch.setattr(mosek.Task, "getprosta", lambda *_: mosek.prosta.unknown)
    monkeypatch.setattr(mosek.Task, "getsolsta", lambda *_: mosek.solsta.unknown)
    assert_fails(make("poe", solver="mosek", cap=low_cap))
    assert_fails(make("mkpoe", solver="mosek"))


@pytest.mark.parametrize("method", ["poe", "mkpoe"])
def test_an_interrupted_scs_is_a_keyboard_interrupt(method, monkeypatch):
    make_solver_report(monkeypatch, "scs", pytest.importorskip("scs").SIGINT)
    with pytest.raises(KeyboardInterrupt):
        make(method, solver="scs").fit(ANSWERS)


ENDLESS_SOLVE = """
import signal, numpy as np, poe, scs
signal.signal(signal.SIGINT, signal.default_int_handler)
solve = scs.solve
def endless(*arguments, **options):
    print("solving", flush=True)
    return solve(*arguments, **options | {"eps_abs": 1e-30, "eps_rel": 1e-30, "max_iters": 10**8})
scs.solve = endless
try:
    points = np.random.default_rng(0).random((12, 2))
    poe.POE(solver="scs").fit(poe.datasets.simulate_answers(points, 200))
except KeyboardInterrupt:
    print("KeyboardInterrupt")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a POSIX signal.")
@pytest.mark.slow
def test_a_real_ctrl_c_stops_scs():
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS_SOLVE], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == "solving\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=20)[0]
        finally:
            process.kill()


V2 = {
    "memory.max": 2 * GB,
    "memory.current": GB,
    "memory.stat": f"active_file {GB // 4}\ninactive_file {GB // 4}",
}
V1 = {
    "memory.limit_in_bytes": 2 * GB,
    "memory.usage_in_bytes": GB,
    "memory.stat": f"inactive_file 1\ntotal_active_file {GB // 4}\ntotal_inactive_file {GB // 4}",
}


@pytest.mark.parametrize(
    ("own", "folders", "free"),
    [
        pytest.param("0::/", {"": V2}, 1.5, id="v2"),
        pytest.param(
            "0::/job/step",
            {"job": V2, "job/step": V2 | {"memory.max": "max"}},
            1.5,
            id="a parent's limit",
        ),
        pytest.param("5:cpu:/\n4:memory:/job\n0::/", {"memory/job": V1}, 1.5, id="v1"),
        pytest.param("4:memory:/docker/abc", {"memory": V1}, 1.5, id="v1 seen from inside"),
        pytest.param(
            "4:memory:/",
            {"memory": V1 | {"memory.limit_in_bytes": 2**63 - 4096}},
            50,
            id="no limit",
        ),
        pytest.param("0::/", {"": {"memory.max": 2 * GB}}, 2, id="hidden usage"),
        pytest.param("0::/", {"": V2 | {"memory.current": 3 * GB}}, 0, id="over the limit"),
        pytest.param("nonsense", {}, 50, id="no cgroups"),
    ],
)
def test_the_memory_check_keeps_to_the_containers_limit(own, folders, free, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(own)
    for folder, files in folders.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_text(f"{content}\n")
    monkeypatch.setattr(checks, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(checks, "_CGROUP_MOUNT", tmp_path)
    monkeypatch.setattr(checks, "_cgroups", checks._cgroups.__wrapped__)
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: SimpleNamespace(available=50 * GB, total=64 * GB)
    )
    monkeypatch.delattr(psutil, "RLIMIT_AS", raising=False)
    checks.require_memory(free * GB, "The job", "")
    with pytest.raises(poe.TooLargeError, match=f" {free:.1f} GB is free"):
        checks.require_memory(free * GB + 1, "The job", "")


@pytest.mark.skipif(
    not hasattr(psutil, "RLIMIT_AS"), reason="This system has no limit on address space."
)
def test_the_memory_check_keeps_to_a_limit_on_address_space():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + GB // 5, before[1]))
    try:
        free = checks.free_memory()
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)
    assert free == pytest.approx(GB / 5, rel=0.1)
