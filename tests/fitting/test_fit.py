"""An estimator is its settings and one Fit, which nothing changes."""

import dataclasses
import pickle
import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import poe
from poe.fitting.notices import Stopped, UnlinkedGroups
from poe.support.notice import Remark, notice_of


@pytest.fixture(scope="module")
def kernels(plane):
    return {"place": poe.Kernel(plane[0])}


def test_fitting_adds_one_value_to_the_settings(plane):
    model = poe.OrdinalEmbedding(2, random_state=0).fit(plane[1])
    assert vars(model).keys() - model.get_params().keys() == {"fit_"}
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.fit_.points = None


def test_a_fit_keeps_the_settings_that_it_was_made_with(plane, kernels, tmp_path):
    model = poe.MKPOE(kernels, beta=1.0).fit(plane[1])
    features = {"place": plane[0][:2]}
    before = model.transform(features)
    model.set_params(kernels={"other": poe.Kernel(plane[0][[0]])}, beta=9.0)
    assert np.array_equal(model.transform(features), before)
    model.save(tmp_path / "model.poe")
    assert np.array_equal(poe.load(tmp_path / "model.poe").transform(features), before)


def test_a_refit_that_fails_leaves_the_earlier_fit(plane):
    model = poe.POE(2).fit(plane[1])
    earlier = model.fit_
    with pytest.raises(ValueError, match="infeasible"):
        model.set_params(cap=0.5).fit(plane[1])
    assert model.fit_ is earlier


def test_finding_a_fit_leaves_the_estimator_unfitted(plane):
    estimator = poe.POE(2)
    assert estimator.find_fit(plane[1]).dimension == 2
    with pytest.raises(NotFittedError):
        estimator.to_frame()


def test_a_pickle_does_not_grow_with_use(plane, kernels):
    model = poe.OrdinalEmbedding(2, kernels=kernels, random_state=0).fit(plane[1])
    size = len(pickle.dumps(model))
    model.neighbors_of({"place": plane[0][:2] + 0.01})
    assert len(pickle.dumps(model)) == size


def test_the_warnings_of_a_fit_are_its_notices():
    answers = [("a", "b", "c"), ("x", "y", "z"), ("b", "a", "c")]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = poe.OrdinalEmbedding(2, max_iter=1, random_state=0).fit(answers)
    assert [notice_of(warning.message) for warning in caught] == list(model.fit_.notices)
    categories = {type(notice_of(warning.message)): warning.category for warning in caught}
    assert categories[UnlinkedGroups] is poe.DataWarning
    assert issubclass(categories[Stopped], ConvergenceWarning)


def test_any_other_warning_is_a_remark():
    assert notice_of(UserWarning("The solver stopped.")) == Remark("The solver stopped.")
