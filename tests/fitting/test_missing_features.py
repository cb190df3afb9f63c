"""No way of giving features lets a missing value through to a place."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import poe

METRIC = poe.LinearMap(np.ones((3, 2)), np.zeros(2), normalize=True)


def as_tensor(values):
    return pytest.importorskip("torch").tensor(values, requires_grad=True)


def as_masked(values):
    return np.ma.array(np.nan_to_num(values, posinf=0), mask=~np.isfinite(values))


FORMS = [
    np.array,
    np.float32,
    np.ndarray.tolist,
    sparse.csr_array,
    pd.DataFrame,
    as_masked,
    as_tensor,
]


def with_fault(value, n_rows=5):
    values = np.ones((n_rows, 3))
    values[-1, 1] = value
    return values


@pytest.fixture(scope="module")
def model():
    points = np.random.default_rng(0).normal(size=(12, 3))
    answers = poe.datasets.simulate_answers(points, 200, random_state=0)
    return poe.MKPOE({"x": poe.Kernel(points, "linear")}, beta=1.0).fit(answers)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("form", FORMS)
def test_a_linear_map_names_the_row_and_column(form, value):
    with pytest.raises(ValueError, match="item 4 have NaN or infinity in column '?1"):
        METRIC(form(with_fault(value)))


@pytest.mark.parametrize("form", FORMS)
def test_a_model_refuses_them_too(model, form):
    with pytest.raises(ValueError, match="item 4 have NaN"):
        model.transform({"x": form(with_fault(np.nan))})


def test_rows_are_counted_across_batches():
    with pytest.raises(ValueError, match="'features'.*item 99999 have NaN"):
        METRIC(with_fault(np.nan, 100_000))


def test_none_in_one_vector_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        METRIC([1.0, None, 2.0])


def test_torch_can_still_trace_a_linear_map():
    torch = pytest.importorskip("torch")
    vectors = torch.arange(6.0).reshape(2, 3)
    assert torch.allclose(torch.vmap(METRIC)(vectors), METRIC(vectors))
