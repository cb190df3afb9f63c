"""What an object saves.

A record saves its fields, but for those marked UNSAVED. Another class has a ``_saved_state``, which
maps each name in the file to one of its attributes. An estimator saves its Fit or, if it has none,
its settings. So these changes leave the format alone:

- A new parameter of an estimator: an old file gets its default.
- A new field with a default: an old file gets that.
"""

import dataclasses
import inspect
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator

UNSAVED = {"is_saved": False}  # The metadata of a field that has its default in an opened file.


class State(NamedTuple):
    class_name: str
    values: dict[str, object]


def own_class(instance: object) -> type | None:
    """Its class in this package, if any. A user's subclass is saved as the one that it extends."""
    for kind in type(instance).__mro__:
        if kind.__module__.startswith(("poe.", "poe_")):
            return kind
    return None


def capture(instance: Any, kind: type) -> State:
    if not isinstance(instance, BaseEstimator):
        attributes = _attributes(kind)
        values = {name: getattr(instance, attribute) for name, attribute in attributes.items()}
    elif "fit_" in vars(instance):
        values = {"fit": instance.fit_}
    else:
        names = inspect.signature(kind).parameters
        values = {"settings": {name: getattr(instance, name) for name in names}}
    return State(kind.__name__, values)


def restore(kind: Any, values: dict[str, Any]) -> object:
    """The object that has this state. A KeyError or TypeError means that the state is not whole."""
    if issubclass(kind, BaseEstimator):
        if "fit" in values:
            return values["fit"].settings.with_fit(values["fit"])
        return kind(**values["settings"])
    if issubclass(kind, tuple):
        return kind(**values)
    instance = object.__new__(kind)
    for name, attribute in _attributes(kind).items():
        has_default = hasattr(kind, attribute)
        if name in values or not has_default:
            vars(instance)[attribute] = values[name]
    return instance


def _attributes(kind: Any) -> dict[str, str]:
    """By its name in the file, each attribute that is saved."""
    if issubclass(kind, tuple):
        return {name: name for name in kind._fields}
    if hasattr(kind, "_saved_state"):
        return kind._saved_state
    saved = [each for each in dataclasses.fields(kind) if each.metadata != UNSAVED]
    return {each.name.lstrip("_"): each.name for each in saved}
