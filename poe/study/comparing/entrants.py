"""Which estimators a comparison runs, and with which settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import clone

from poe.compute.choosing import UnservedError, choose_device, with_device
from poe.fitting.estimator import Estimator
from poe.study.methods import METHODS, Method, method_called, method_of
from poe_kernels import Kernel

Methods = Sequence[str] | Mapping[str, Estimator] | None


def estimators_of(
    methods: Methods,
    *,
    kernels: Mapping[str, Kernel] | None,
    n_components: int | None,
    random_state: Any,
) -> dict[str, Estimator]:
    """Unfitted copies by name, so that setting their parameters changes nothing of the user's."""
    if isinstance(methods, Mapping):
        return {name: clone(estimator) for name, estimator in methods.items()}
    if methods is None:
        methods = [name for name in METHODS if _is_usual(METHODS[name], kernels or {})]
    elif isinstance(methods, str):
        methods = [methods]
    return {
        name: clone(_entrant(method_called(name), n_components, kernels, random_state))
        for name in methods
    }


def set_device(estimators: Mapping[str, Estimator], device: str) -> dict[str, str]:
    """Set it where none is named. For each method that it does not serve, return the reason."""
    choose_device(device, is_large=False)  # A device that does not work is an error at once.
    unserved = {}
    for name, estimator in estimators.items():
        try:
            with_device(estimator, device, method_of(estimator).title)
        except UnservedError as error:
            unserved[name] = str(error)
    return unserved


def set_workers(estimators: Mapping[str, Estimator], n_jobs: int | None) -> None:
    """For each estimator that has this setting and leaves it open."""
    for estimator in estimators.values():
        if "n_jobs" in estimator.get_params() and estimator.n_jobs is None:
            estimator.set_params(n_jobs=n_jobs)


def _is_usual(method: Method, kernels: Mapping[str, Kernel]) -> bool:
    if method.features == "needed" and not kernels:
        return False
    return method.is_compared and len(kernels) >= method.fewest_kernels_to_compare


def _entrant(
    method: Method,
    n_components: int | None,
    kernels: Mapping[str, Kernel] | None,
    random_state: Any,
) -> Estimator:
    """Unless a dimension is given, each method chooses its own, even if it has a fixed default."""
    if method.is_compared_without_features:
        kernels = None
    estimator = method.make(n_components, kernels, random_state)
    has_fixed_dimension = isinstance(estimator.get_params().get("n_components"), int)
    if n_components is None and has_fixed_dimension:
        estimator.set_params(n_components="auto")
    return estimator
