"""The library's advice, in the flags of the command that is running."""

import ast
import inspect
import shlex

from poe.study.methods import METHODS
from poe.support.advice import Advice, Phrase

# Settings that have a flag of their own. The other parameters of an estimator are reached by --set.
_SAME_NAME = """by coding columns count device differs_more encoding first_id header items keep kind
levels method missing names raters sheet swap where"""
_FLAGS = {name: f"--{name.replace('_', '-')}" for name in _SAME_NAME.split()} | {
    "n_components": "--dim",
    "n_jobs": "--jobs",
    "random_state": "--seed",
    "n_replicates": "--replicates",
    "n_splits": "--folds",
    "n_repeats": "--repeats",
    "n_options": "--options",
    "n_chosen": "--choose",
    "n_raters": "--raters",
    "kernels": "--features",
    "where_not": "--where",
    "figure_width": "--figure-width",
    "submit": "--submit",
    "finish": "--finish",
    "drop_flagged": "--drop-flagged",
}
_SET = {"fit": "--set ", "compare": "--set METHOD."}
_TAKE_DIM = ("demo", "fit", "compare", "check")


def in_flags(message: str, command: str) -> str:
    """The message for someone who ran ``command``.

    Only the settings that an Advice carries are reworded.

    Examples
    --------
    >>> from poe.support.advice import advice
    >>> in_flags(advice("Raise {max_iter}, or lower {n_components}."), "fit")
    'Raise max_iter (--set max_iter=...), or lower --dim.'
    """
    return "".join(_reworded(phrase, command) for phrase in Advice(message).parts)


def _reworded(phrase: Phrase, command: str) -> str:
    if not phrase.setting:
        return phrase.in_command or ""
    name = phrase.setting
    value = phrase.in_command
    if name in _FLAGS:
        return _flag(name, value, command)
    if not _is_parameter(name):
        return phrase.in_python
    prefix = _SET.get(command, "fit --set ")
    option = f"{prefix}{name}={value or '...'}"
    return f"{name} ({option})" if value is None else option


def _flag(name: str, value: str | None, command: str) -> str:
    flag = _FLAGS[name]
    if name == "n_components" and command not in _TAKE_DIM:
        flag = f"fit {flag}"
    if name in ("columns", "coding") and value and value.startswith(("{", "[")):
        # A coding may start with a minus sign, which would be taken for a flag after a space.
        joint = "=" if name == "coding" else " "
        return flag + joint + _with_commas(value)
    if name == "where_not" and value:
        conditions = [f"{column}!={cell}" for column, cell in ast.literal_eval(value).items()]
        return " ".join(f"{flag} {shlex.quote(condition)}" for condition in conditions)
    if value == "False":
        return flag.replace("--", "--no-")
    return f"{flag} {value}" if value and value != "True" else flag


def _with_commas(literal: str) -> str:
    """A dict as A=B,C=D or a list as A,,B, ready to paste into a shell."""
    value = ast.literal_eval(literal)
    if isinstance(value, dict):
        entries = [f"{key}={meaning}" for key, meaning in value.items()]
    else:
        entries = [role or "" for role in value]
    quoted = [f'"{entry}"' if "," in entry else entry for entry in entries]
    return shlex.quote(",".join(quoted))


def _is_parameter(name: str) -> bool:
    return any(
        name in inspect.signature(method.estimator).parameters for method in METHODS.values()
    )
