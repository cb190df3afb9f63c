"""What an object saves.

A class's ``_saved_state`` maps each name in the file to one of its attributes. A dataclass without one saves its
fields. An estimator also saves its ``settings``, and has the attributes of its ``_unsaved_state`` as None when it is
opened. So these changes leave the format alone:

- Renaming an attribute: change its entry's right-hand side.
- A new parameter: an old file gets its default.
- A new entry whose attribute has a default on the class: an old file gets that.
"""

import inspect
from dataclasses import fields
from typing import Any


def capture(instance: Any) -> tuple[str, dict[str, Any]]:
    """The name of an object's class, and its state. A user's subclass is saved as the class that it extends."""
    kind = next(
        kind for kind in type(instance).__mro__ if kind.__module__.startswith(("poe.", "poe_"))
    )
    saved = {name: getattr(instance, attribute) for name, attribute in _attributes(kind).items()}
    if hasattr(kind, "get_params"):
        saved["settings"] = {
            name: getattr(instance, name) for name in inspect.signature(kind).parameters
        }
    return kind.__name__, saved


def restore(kind: Any, saved: dict[str, Any]) -> Any:
    """The object that has this state. A KeyError or TypeError means that the state is not whole."""
    instance = kind(**saved["settings"]) if hasattr(kind, "get_params") else object.__new__(kind)
    vars(instance).update(dict.fromkeys(getattr(kind, "_unsaved_state", ())))
    for name, attribute in _attributes(kind).items():
        if name in saved or not hasattr(kind, attribute):
            vars(instance)[attribute] = saved[name]
    return instance


def _attributes(kind: Any) -> dict[str, str]:
    return getattr(kind, "_saved_state", None) or {
        each.name.lstrip("_"): each.name for each in fields(kind)
    }
