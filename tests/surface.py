"""Everything that a program can rely on, as plain data: names, signatures, flags, JSON keys and saved behaviour.

``python -P tests/surface.py FILE`` records the poe-embed that is importable. Do that once for each release, into
fixtures/released, and never rewrite the record.
"""

import contextlib
import dataclasses
import inspect
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from typer.testing import CliRunner

import poe
from poe.cli import app

FIXTURES = Path(__file__).parent / "fixtures"


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_")
    ]


def signatures():
    """By dotted name, the parameters of a function, class or method, or None for a field or property."""
    public = {name: getattr(poe, name) for name in poe.__all__ if name != "datasets"}
    public |= {f"datasets.{name}": getattr(poe.datasets, name) for name in poe.datasets.__all__}
    found = {}
    for name, value in public.items():
        if inspect.isclass(value) and issubclass(value, BaseException):
            found[name] = None
            continue
        found[name] = parameters(value)
        own = [kind for kind in getattr(value, "__mro__", []) if kind.__module__.startswith("poe")]
        members = {member for kind in own for member in vars(kind)}
        members |= {each.name for each in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
        for member in sorted(members):
            if not member.startswith("_") and not member.endswith("_request"):  # scikit-learn adds those.
                method = getattr(value, member, None)
                found[f"{name}.{member}"] = parameters(method) if inspect.isroutine(method) else None
    return found


def flags():
    """For each command and each of its flags: the default, and whether it is needed or can be repeated."""
    return {
        f"{name} {flag}": [str(each.default), each.required, each.multiple, each.nargs]
        for name, command in typer.main.get_command(app).commands.items()
        for each in command.params
        for flag in [*each.opts, *each.secondary_opts]
    }


def key_paths(value, path):
    if isinstance(value, dict):
        return {path}.union(*(key_paths(part, f"{path}.{key}") for key, part in value.items()))
    if isinstance(value, list):
        return {path}.union(*(key_paths(part, f"{path}[]") for part in value))
    return {path}


def outputs():
    """The JSON keys of every command, the files that it writes, and their columns."""
    points = pd.DataFrame(np.random.default_rng(0).random((16, 2)), list("abcdefghijklmnop")).rename_axis("item")
    answers = poe.datasets.simulate_answers(points, 900, noise=0.05, n_raters=10, random_state=0)
    commands = {
        "fit": "fit answers.csv --replicates 3 -o fit",
        "quick": "fit answers.csv --no-report -o quick",
        "poe": "fit answers.csv --method poe --dim 2 --replicates 0 -o poe",
        "mkpoe": "fit answers.csv --features place=place.csv --set beta=0.3 --replicates 0 -o mkpoe",
        "check": "check answers.csv",
        "compare": "compare answers.csv --method poe --method ordinal --folds 2 -o compare",
        "score": "score fit answers.csv --contradicted 1",
        "transform": "transform mkpoe --features place=place.csv",
        "neighbors": "neighbors fit a",
    }
    found = set()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        answers.to_frame().to_csv("answers.csv", index=False)
        points.to_csv("place.csv")
        for name, line in commands.items():
            result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
            found |= key_paths(json.loads(result.stdout), name)
        found |= {path.as_posix() for path in Path().glob("*/*")}
        found |= {f"{path.as_posix()}: {title}" for path in Path().glob("*/*.csv") for title in pd.read_csv(path)}
    return sorted(found)


def behaviour(name, version=1):
    """What one of the saved fixtures answers, as tables."""
    saved = poe.load(FIXTURES / f"v{version}/{name}.poe")
    model = getattr(saved, "model", saved)
    items = model.items_[:8].tolist()
    rows = [[items[place], items[(place + 1) % 8], items[(place + 3) % 8]] for place in range(8)]
    fitted = [key for key in dir(model) if key.endswith("_") and not key.startswith("_")]
    found = {
        "settings": {key: repr(value) for key, value in model.get_params().items()},
        "fitted": {key: value for key in fitted if isinstance(value := getattr(model, key), int | float | dict)},
        "report": str(model.solve_report_),
        "score": model.score(rows),
        "predict": model.predict(rows).tolist(),
        "coordinates": model.to_frame().iloc[:3, :3].to_dict(),
        "neighbors": saved.neighbors(items[0], 3).to_dict("list"),
        "contradicted": model.contradicted(rows, 2).to_dict("list"),
    }
    if name in ("poe", "mkpoe"):
        graph = model.graph_
        found["graph"] = [repr(graph), repr(graph.cycle_report), len(graph.dropped_rows), len(graph.redundant_rows)]
    if name == "ordinal":
        found["validation"] = model.validation_.reset_index().to_dict("list")
        found["probabilities"] = model.predict_proba(rows).tolist()
    if name == "bootstrap":
        found["regions"] = [repr(saved), saved.ellipses().iloc[:3].to_dict("list")]
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    saved = {name: behaviour(name) for name in ("poe", "mkpoe", "ordinal", "oenn", "bootstrap")}
    record = {"signatures": signatures(), "flags": flags(), "saved": saved}
    parts = [
        f'"{title}": {{\n' + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items()) + "}"
        for title, part in record.items()
    ]
    Path(sys.argv[1]).write_text("{" + ",\n".join([*parts, f'"outputs": {json.dumps(outputs())}']) + "}\n")
