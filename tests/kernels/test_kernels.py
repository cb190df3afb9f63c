"""Kernels, against scikit-learn's functions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import pairwise
from sklearn.preprocessing import KernelCenterer, StandardScaler, normalize

import poe
from poe_kernels import fit_feature_map
from poe_kernels.kinds import KINDS, DistanceKind, TrainingFeatures
from poe_kernels.similarity import Similarity

COUNTS = np.random.default_rng(0).poisson(1.0, (14, 9)).astype(float)
TRAIN = np.arange(10)


def oracle(kind):
    scaled = StandardScaler().fit(COUNTS[TRAIN]).transform(COUNTS)
    if kind == "rbf":
        return pairwise.rbf_kernel(
            scaled, gamma=1 / pairwise.euclidean_distances(scaled[TRAIN], squared=True).mean()
        )
    if kind == "chi2":
        shares = normalize(COUNTS, "l1")
        return pairwise.chi2_kernel(
            shares, gamma=-1 / pairwise.additive_chi2_kernel(shares[TRAIN]).mean()
        )
    weighted = TfidfTransformer().fit(COUNTS[TRAIN]).transform(np.log1p(COUNTS))
    return pairwise.linear_kernel(
        {"linear": scaled, "cosine": normalize(COUNTS), "tfidf": weighted}[kind]
    )


def inner_products(kernel):
    """Of every item with the training items."""
    terms = kernel.named_terms("k")
    feature_map, factor, _ = fit_feature_map(terms, dict.fromkeys(terms, TRAIN))
    return feature_map({name: term.table.values for name, (_, term) in terms.items()}) @ factor.T


@pytest.mark.parametrize("kind", ["linear", "cosine", "tfidf", "rbf", "chi2"])
@pytest.mark.parametrize("padding", [0, 100], ids=["dense", "sparse"])
def test_new_items_are_centred_and_scaled_with_training_statistics(kind, padding):
    matrix = oracle(kind)[:, TRAIN]
    expected = KernelCenterer().fit(matrix[TRAIN]).transform(matrix)
    features = sparse.csr_array(np.pad(COUNTS, [(0, 0), (0, padding)]))
    assert np.allclose(
        inner_products(poe.Kernel(features, kind)), expected * 9 / np.trace(expected)
    )


def test_a_precomputed_kernel_is_scaled_like_any_other_and_is_matched_by_name():
    matrix = 50 * oracle("rbf")
    expected = KernelCenterer().fit(matrix[:10, :10]).transform(matrix[:, :10])
    assert np.allclose(
        inner_products(poe.Kernel(pd.DataFrame(matrix).iloc[:, ::-1], "precomputed")),
        expected * 9 / np.trace(expected),
    )


def test_a_sum_is_a_kernel():
    parts = {"a": poe.Kernel(COUNTS, "rbf"), "b": poe.Kernel(COUNTS, "cosine")}
    expected = 2 * inner_products(parts["a"]) + inner_products(parts["b"])
    assert np.allclose(inner_products(poe.Kernel.sum(parts, {"a": 2, "b": 1})), expected)


def test_the_scale_of_a_column_does_not_matter():
    assert np.allclose(
        inner_products(poe.Kernel(COUNTS * np.geomspace(1e-6, 1e13, 9) + 1, "rbf")),
        inner_products(poe.Kernel(COUNTS, "rbf")),
        atol=1e-7,
    )


def test_unseen_words_change_nothing():
    texts = {"a": "loud rock", "b": "Loud punk rock", "c": "soft jazz", "d": ""}
    model = poe.MKPOE({"text": poe.Kernel(texts)}, beta=10.0).fit(
        [("a", "b", "c"), ("b", "a", "d")]
    )
    assert np.allclose(
        model.transform({"text": ["ROCK, loud, zydeco!", "zydeco"]}), model.embedding_[[0, 3]]
    )


@pytest.mark.parametrize(
    ("features", "kind", "cause"),
    [
        (pd.DataFrame({"size": [1, np.nan]}, ["ant", "bee"]), "rbf", "'bee'.*NaN.*'size'"),
        ({"ant": "small", "bee": None}, "auto", "'bee'.*NaN"),
        (pd.DataFrame({"item": ["a"], "size": [1]}), "rbf", "index"),
        ([[1, 0.5], [0, 1]], "precomputed", "not symmetric"),
        (pairwise.euclidean_distances(COUNTS), "precomputed", "indefinite"),
        (COUNTS, "precomputed", "a row and a column"),
        (-COUNTS, "chi2", "negative"),
        (COUNTS, "gaussian", "one of"),
    ],
)
def test_bad_features_name_their_cause(features, kind, cause):
    with pytest.raises(ValueError, match=cause):
        poe.Kernel(features, kind)


def test_a_new_distance_kind_finds_far_items_unfamiliar_and_not_zeros(monkeypatch):
    class Laplacian(DistanceKind):
        name = "laplacian"
        can_standardize = True

        def distances(self, prepared, basis):
            return pairwise.manhattan_distances(prepared, basis)

    known = np.random.default_rng(0).normal(size=(10, 2))
    new = np.array([[0.0, 0.0], [900.0, 1200.0]])
    with monkeypatch.context() as patch:
        patch.setitem(KINDS, "laplacian", Laplacian())
        training = TrainingFeatures(known, TRAIN, TRAIN, False, 1.0, True, None)
        similarity = Similarity(**vars(KINDS["laplacian"].fit(training)))
        assert similarity.are_unfamiliar(new, np.array([0, 2]), known).tolist() == [False, True]
    with pytest.raises(ValueError, match="'laplacian', which this release does not have"):
        similarity(new)
