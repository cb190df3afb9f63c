"""The same jobs on a Dask cluster, which the tests start on loopback."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pytest
from typer.testing import CliRunner

import poe
from poe.cli import app
from poe.estimators.direct_recipe import DirectRecipe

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


class DiesOnce(poe.OrdinalEmbedding):
    def _recipe(self):
        return DyingRecipe(**vars(super()._recipe()), marker=self.marker)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.mark.slow
def test_a_worker_that_dies_changes_nothing(cluster, plane, tmp_path):
    model = DiesOnce(2, random_state=0).fit(plane[1])
    model.marker = str(tmp_path / "died")
    with distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        spread = poe.bootstrap(model, plane[1], 30, random_state=0)
    assert (tmp_path / "died").exists()
    assert np.array_equal(spread.replicates, poe.bootstrap(model, plane[1], 30, n_jobs=1, random_state=0).replicates)


@pytest.mark.slow
def test_the_command_takes_a_scheduler(cluster, plane, tmp_path):
    plane[1].to_frame().to_csv(tmp_path / "answers.csv")
    command = ["check", str(tmp_path / "answers.csv"), "--dim", "2", "--json"]
    cluster.wait_for_workers(2)
    before = cluster.scheduler.n_tasks
    remote, local = (
        CliRunner().invoke(app, command + more) for more in (["--scheduler", cluster.scheduler_address], [])
    )
    assert json.loads(remote.stdout) == json.loads(local.stdout) and cluster.scheduler.n_tasks > before
