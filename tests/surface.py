"""What a program can rely on, as data: names, signatures, flags, JSON keys and saved behaviour.

``python -P tests/surface.py FILE`` records the poe-embed that is importable. Do that once for each
release, into fixtures/released, and never rewrite the record.

A record holds every exported name, the members that the tables of docs/reference.md list for each
class, and the names in earlier records. Other members are private. It holds no JSON key or column
that comes from the data.
"""

import contextlib
import dataclasses
import inspect
import json
import re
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
ROOT = Path(__file__).parents[1]
SAVED = ("poe", "mkpoe", "ordinal", "oenn", "bootstrap")


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_")
    ]


def exported():
    public = {name: getattr(poe, name) for name in poe.__all__ if name != "datasets"}
    return public | {
        f"datasets.{name}": getattr(poe.datasets, name) for name in poe.datasets.__all__
    }


def reference_rows():
    """For each row of the reference's tables of members: its classes, first cell and members."""
    estimators = [name for name, value in exported().items() if hasattr(value, "fit")]
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for header, body in re.findall(r"(?m)^\| (.*) \|\n\|[-|]+\n((?:\|.*\n)+)", text):
        owners = []
        for row in body.splitlines():
            first, second = row.strip("| ").split(" | ")[:2]
            if header == "Member | Meaning":
                yield estimators, "every estimator", code_names(first)
            elif header.lower().endswith("members"):
                owners = owners if first.startswith("the same") else code_names(first)
                names = code_names(second)
                members = [name for name in names if name not in owners and name[0].islower()]
                yield owners, first, members


def code_names(cell):
    """The name that starts each piece of code: ``fit`` for `fit(X)`."""
    return [re.match(r"[\w.]+", code)[0].lstrip(".") for code in re.findall(r"`([^`]+)`", cell)]


def listed():
    """The dotted names of the members that the reference lists, each under its own class."""
    return {
        f"{owner}.{member}"
        for owners, _, members in reference_rows()
        for owner in owners
        for member in members
    }


def public_members(value, saved):
    """Those of a class. Fitted attributes exist only on instances, such as the ``saved`` models."""
    members = set()
    for base in getattr(value, "__mro__", []):
        if base.__module__.startswith("poe"):
            members.update(vars(base))
    if dataclasses.is_dataclass(value):
        members.update(field.name for field in dataclasses.fields(value))
    for model in saved:
        if type(model) is value:
            members.update(member for member in dir(model) if member.endswith("_"))
    # scikit-learn adds the methods that end in _request.
    return sorted(
        name for name in members if not name.startswith("_") and not name.endswith("_request")
    )


def signatures():
    """By dotted name, the parameters of a function, class or method, or None for an attribute."""
    saved = [poe.load(path) for path in sorted(FIXTURES.glob("v*/*.poe"))]
    by_name = {}
    for name, value in exported().items():
        if inspect.isclass(value) and issubclass(value, BaseException):
            by_name[name] = None
            continue
        by_name[name] = parameters(value)
        for member in public_members(value, saved):
            method = getattr(value, member, None)
            by_name[f"{name}.{member}"] = parameters(method) if inspect.isroutine(method) else None
    return by_name


def promised_signatures(earlier):
    """The part of ``signatures()`` that a release promises, given what earlier ones promised."""
    now = signatures()
    public = exported()
    promised = {name: now[name] for name in sorted({*public, *listed(), *earlier})}
    for name, value in public.items():
        # The package makes these, and their constructors take private fields.
        if inspect.isclass(value) and "Parameters\n" not in value.__doc__:
            promised[name] = earlier.get(name)
    return promised


def flags():
    """By command and flag: the default, and whether the flag is needed or can be repeated."""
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


COMMANDS = {
    "fit": "fit answers.csv --replicates 3 -o fit",
    "quick": "fit answers.csv --no-report -o quick",
    "poe": "fit answers.csv --method poe --dim 2 --replicates 0 -o poe",
    "soft": "fit answers.csv --method soft-poe --replicates 0 -o soft",
    "graph": "graph answers.csv -o graph",
    "mkpoe": "fit answers.csv --features place=place.csv --set beta=0.3 --replicates 0 -o mkpoe",
    "linear": "fit answers.csv --features place=place.csv:linear --set beta=0.3 "
    "--no-report -o linear",
    "prior": "fit answers.csv --method ordinal --dim 2 --features place=place.csv -o prior",
    "sparse": "fit answers.csv --method sparse --dim 2 -o sparse",
    "mlds": "fit scaling.csv --method mlds --levels levels.csv --raters separate "
    "--replicates 50 -o mlds",
    "weights": "fit people.csv --dim 2 --raters weights --no-report -o weights",
    "groups": "fit people.csv --dim 2 --groups groups.csv --no-report -o groups",
    "extras": "fit answers.csv --dim 2 --properties known.csv --distances --align-to fit "
    "--drop-flagged --no-report --figure extras/map.pdf --figure extras/map.svg -o extras",
    "demo": "demo --dim 2 -o demo",
    "check": "check answers.csv",
    "check-page": "check page.csv --dim 2",
    "compare": "compare answers.csv --method poe --method ordinal --folds 2 -o compare",
    "score": "score fit answers.csv --contradicted 1",
    "transform": "transform mkpoe --features place=place.csv",
    "intervals": "transform prior --features place=new.csv --intervals -o intervals/placed.csv",
    "neighbors": "neighbors fit a",
    "neighbors-new": "neighbors prior --features place=new.csv --count 3",
    "neighbors-among": "neighbors prior a --among place=new.csv",
    "export": "export linear -o export/metric.npz --keep 0.5",
    "explain": "explain fit known.csv",
    "ask": "ask --items items.txt --count 100 --raters 2 -o ask",
    "ask-next": "ask answers.csv --items items.txt --count 100 -o ask-next",
    "ask-quadruplet": "ask --items items.txt --count 20 --kind quadruplet -o ask-quadruplet",
    "ask-odd": "ask --items items.txt --count 20 --kind odd-one-out -o ask-odd",
    "ask-grid": "ask --items items.txt --count 20 --kind k-of-n --options 4 --choose 2 -o ask-grid",
    "ask-ordered": "ask --items items.txt --count 20 --ordered -o ask-ordered",
}


def write_studies():
    """Write the inputs of ``COMMANDS`` to the current folder."""
    rng = np.random.default_rng(0)
    simulate = poe.datasets.simulate_answers
    points = pd.DataFrame(rng.random((16, 2)), list("abcdefghijklmnop")).rename_axis("item")
    points.to_csv("place.csv")
    points.set_axis(["gloss", "size"], axis=1).to_csv("known.csv")
    (points[:2] + 0.1).rename(str.upper).to_csv("new.csv")
    Path("items.txt").write_text("\n".join(points.index))
    answers = simulate(points, 900, noise=0.05, n_raters=10, random_state=0).to_frame()
    answers.to_csv("answers.csv", index=False)

    # These raters differ so much that any search uses their weights.
    people = simulate(
        points, 2000, noise=0.03, n_raters=8, rater_stretch=1, random_state=0
    ).to_frame()
    people.to_csv("people.csv", index=False)
    groups = pd.DataFrame({"rater": sorted(set(people["rater"])), "group": ["young", "old"] * 4})
    groups.to_csv("groups.csv", index=False)

    scaling = poe.datasets.simulate_scaling(
        [0, 0.5, 1.2, 2, 2.5, 3], n_repeats=12, random_state=0
    ).to_frame()
    scaling.assign(rater=rng.choice(["ann", "bo"], len(scaling))).to_csv("scaling.csv", index=False)
    pd.DataFrame({"item": range(1, 7), "level": [0, 5, 10, 20, 40, 80]}).to_csv(
        "levels.csv", index=False
    )

    # As the page of ``ask`` saves them: with sides, times and attention checks.
    anchor, closer, farther = answers[["i", "j", "l"]].to_numpy().T
    is_left = rng.random(len(answers)) < 0.5
    is_check = np.arange(len(answers)) % 20 == 0
    closer = np.where(is_check, anchor, closer)
    page = {
        "rater": answers["rater"],
        "anchor": anchor,
        "left": np.where(is_left, closer, farther),
        "right": np.where(is_left, farther, closer),
        "purpose": np.where(is_check, "check", "random"),
        "response": np.where(is_left, "left", "right"),
        "seconds": rng.uniform(1, 3, len(answers)),
    }
    pd.DataFrame(page).to_csv("page.csv", index=False)


def outputs():
    """The JSON keys of every command, the files that it writes, and their columns."""
    found = set()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_studies()
        for name, line in COMMANDS.items():
            result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}: {result.output}"
            found |= key_paths(json.loads(result.stdout), name)
        files = [*Path().glob("*/*"), *Path().glob("*/*/*")]
        found |= {path.as_posix() for path in files}
        tables = [path for path in files if path.suffix == ".csv"]
        found |= {
            f"{path.as_posix()}: {title}" for path in tables for title in pd.read_csv(path, nrows=0)
        }
    return sorted(found)


def without_data(output):
    """One of ``outputs()``, less what depends on the study or on the outcome of a search."""
    for pattern, replacement in [
        (
            r"(\.inputs|\.dropped_raters|\.left_out|\.sizes|\.kernels"
            r"|\.settings\.levels|\.kernel_weights)\..+",
            r"\1.*",
        ),
        (r"(\.feature_weights)\.[^.]+\..+", r"\1.*.*"),
        (r"(\.feature_weights)\.[^.]+$", r"\1.*"),
        (r"(/distances\.csv: )(?!item$).+", r"\1*"),
        # These two kinds may be empty.
        (r"(\.dropped_raters|\.left_out)\.\*", r"\1"),
        (r"\.(warnings|notes|economies|thin_items|flagged_raters|flags)\[\]$", r".\1"),
        (r"\bx\d+", "x1"),  # Every map has a first axis.
    ]:
        output = re.sub(pattern, replacement, output)
    return output


def behaviour(name, version=1):
    """What one of the saved fixtures answers, as tables."""
    saved = poe.load(FIXTURES / f"v{version}/{name}.poe")
    model = getattr(saved, "model", saved)
    items = model.items_[:8].tolist()
    rows = [[items[place], items[(place + 1) % 8], items[(place + 3) % 8]] for place in range(8)]
    fitted = [key for key in dir(model) if key.endswith("_") and not key.startswith("_")]
    fitted = [key for key in fitted if key != "network_"]  # It is no number, and needs torch.
    found = {
        "settings": {key: repr(value) for key, value in model.get_params().items()},
        "fitted": {
            key: value
            for key in fitted
            if isinstance(value := getattr(model, key, None), int | float | dict)
        },
        "report": str(model.solve_report_),
        "score": model.score(rows),
        "predict": model.predict(rows).tolist(),
        "coordinates": model.to_frame().iloc[:3, :3].to_dict(),
        "neighbors": saved.neighbors(items[0], 3).to_dict("list"),
        "contradicted": model.contradicted(rows, 2).to_dict("list"),
    }
    if name in ("poe", "mkpoe"):
        graph = model.graph_
        found["graph"] = [
            repr(graph),
            repr(graph.cycle_report),
            len(graph.dropped_rows),
            len(graph.redundant_rows),
        ]
    if name == "ordinal":
        found["validation"] = model.validation_.reset_index().to_dict("list")
        found["probabilities"] = model.predict_proba(rows).tolist()
    if name == "bootstrap":
        found["regions"] = [repr(saved), saved.ellipses().iloc[:3].to_dict("list")]
    return found


def promised_behaviour(name, version, names):
    """``behaviour``, with only those fitted attributes that are among the promised ``names``."""
    found = behaviour(name, version)
    saved = poe.load(FIXTURES / f"v{version}/{name}.poe")
    owner = type(getattr(saved, "model", saved)).__name__
    return found | {
        "fitted": {
            key: value for key, value in found["fitted"].items() if f"{owner}.{key}" in names
        }
    }


def title_of_saved(version):
    """The part of a record that holds the behaviour of the saved models of this version."""
    return "saved" if version == 1 else f"saved v{version}"


def record():
    """What this release promises."""
    earlier = {}
    for path in sorted(FIXTURES.glob("released/*.json")):
        earlier |= json.loads(path.read_text(encoding="utf-8"))["signatures"]
    names = promised_signatures(earlier)
    found = {"signatures": names, "flags": flags()}
    for version in sorted(int(folder.name[1:]) for folder in FIXTURES.glob("v[0-9]*")):
        title = title_of_saved(version)
        found[title] = {name: promised_behaviour(name, version, names) for name in SAVED}
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = [
        f'"{title}": {{\n'
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        + "}"
        for title, part in record().items()
    ]
    parts.append(f'"outputs": {json.dumps(sorted(set(map(without_data, outputs()))), indent=1)}')
    with Path(sys.argv[1]).open("x", encoding="utf-8") as file:  # A record is never replaced.
        file.write("{" + ",\n".join(parts) + "}\n")
