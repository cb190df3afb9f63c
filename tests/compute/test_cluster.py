"""The same jobs on a Dask cluster, which the tests start on loopback."""

import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pytest
from typer.testing import CliRunner

import poe
from poe.cli import app
from poe.compute.workers import run_jobs
from poe.direct.fit import DirectFit
from poe.direct.recipe import DirectRecipe
from poe.fitting.estimator import model_of

distributed = pytest.importorskip("distributed")


@dataclass(frozen=True, eq=False, kw_only=True)
class DyingRecipe(DirectRecipe):
    marker: str

    def fit(self, *arguments, **options):
        try:
            Path(self.marker).touch(exist_ok=False)
        except FileExistsError:
            return super().fit(*arguments, **options)
        os._exit(1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DiesOnce(DirectFit):
    marker: str

    def recipe(self):
        return DyingRecipe(**vars(super().recipe()), marker=self.marker)


@pytest.fixture(scope="module")
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "allowed_failures": 1},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.mark.slow
def test_a_worker_that_dies_changes_nothing(cluster, plane, tmp_path):
    fit = poe.OrdinalEmbedding(2, random_state=0).fit(plane[1]).fit_
    model = model_of(DiesOnce(**fit.__getstate__(), marker=str(tmp_path / "died")))
    with distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        spread = poe.bootstrap(model, plane[1], 30, random_state=0)
    assert (tmp_path / "died").exists()
    assert np.array_equal(
        spread.replicates, poe.bootstrap(model, plane[1], 30, n_jobs=1, random_state=0).replicates
    )


@pytest.mark.slow
def test_the_command_takes_a_scheduler(cluster, plane, tmp_path):
    plane[1].to_frame().to_csv(tmp_path / "answers.csv")
    command = ["check", str(tmp_path / "answers.csv"), "--dim", "2", "--json"]
    cluster.wait_for_workers(2)
    before = cluster.scheduler.n_tasks
    remote, local = (
        CliRunner().invoke(app, command + more)
        for more in (["--scheduler", cluster.scheduler_address], [])
    )
    assert json.loads(remote.stdout) == json.loads(local.stdout)
    assert cluster.scheduler.n_tasks > before


@pytest.mark.slow
def test_one_job_at_a_time_means_one_on_a_cluster_too(cluster):
    def busy():
        began = time.time()
        time.sleep(0.2)
        return began, time.time()

    with distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        spans = run_jobs(busy, [()] * 4, 1)
        with pytest.raises(ZeroDivisionError):
            run_jobs(divmod, [(1, 1), (1, 0)], None)
    assert np.all(np.diff(np.ravel(spans)) > 0)


@pytest.mark.slow
def test_a_worker_without_the_package_is_named(cluster):
    def swap():
        sys.modules["poe"], sys.modules["hidden"] = sys.modules.get("hidden"), sys.modules["poe"]

    with distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        run_jobs(abs, [(1,), (2,)], None)
        worker = next(iter(client.nthreads()))
        client.run(swap, workers=[worker])
        try:
            with pytest.raises(ImportError, match=f"missing.*{worker}"):
                run_jobs(abs, [(1,), (2,)], None)
        finally:
            client.run(swap, workers=[worker])


@pytest.mark.slow
def test_a_job_that_keeps_killing_its_worker_ends_the_run(cluster):
    killed = pytest.raises(ChildProcessError, match="killed each Dask worker")
    with distributed.Client(cluster), joblib.parallel_config(backend="dask"), killed:
        run_jobs(os._exit, [(1,), (1,)], 1)
