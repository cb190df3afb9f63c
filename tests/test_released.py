"""A program written against a release keeps working. A release's record is never rewritten."""

import json
import re

import pytest

from tests import surface

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
# Each is in the changelog.
NEW_DEFAULTS = {
    ("OENN", "n_components"): "'auto'",
    ("MKPOE", "combine"): "'auto'",
    ("MKPOE", "loss"): "'auto'",
    ("MKPOE.to_linear", "keep"): "0.5",
    ("OrdinalEmbedding.to_linear", "keep"): "0.5",
}
REMOVED = [("encode_audio", "recipe"), ("encode_images", "recipe"), ("encode_text", "recipe")]
# Of a fit's summary, where they only repeated other keys.
REMOVED_KEYS = [
    "accuracy_without_features",
    "audit.n_questions",
    "audit.n_answers",
    "audit.left_out",
    "graph.n_questions",
    "graph.answers",
]
NEW_FLAG_DEFAULTS = {
    "export --keep": "0.5",
    "fit --figure-regions": "None",
    "fit --no-figure-regions": "None",
}
# By saved format, the oldest record that holds what its fixtures answer.
FIRST_RECORDED = {1: "0.3.0", 2: "0.3.0", 3: "0.3.0", 4: "0.4.0", 5: "0.4.0"}


@pytest.fixture(params=sorted(surface.FIXTURES.glob("released/*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def outputs():
    return {surface.without_data(output) for output in surface.outputs()}


def changelog():
    return (surface.ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def removed_outputs():
    """Each removed key, under every recorded command that writes a fit's summary."""
    fits = [name for name, line in surface.COMMANDS.items() if line.startswith(("fit ", "demo "))]
    return {f"{name}.{key}" for name in fits for key in REMOVED_KEYS}


def assert_holds(now, then, where):
    """Equal, but for rounding and for keys that were added."""
    if isinstance(then, dict):
        for key, part in then.items():
            assert_holds(now[key], part, f"{where}.{key}")
    elif isinstance(then, list):
        for new, old in zip(now, then, strict=True):
            assert_holds(new, old, where)
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-5, abs=1e-9, nan_ok=True), where
    else:
        assert now == then, where


def test_every_call_is_still_accepted(released):
    signatures = surface.signatures()
    assert set(released["signatures"]) <= set(signatures)
    for name, recorded in released["signatures"].items():
        if recorded is None:
            continue
        now = signatures[name]
        then = [
            [setting, kind, NEW_DEFAULTS.get((name, setting), default)]
            for setting, kind, default in recorded
            if (name, setting) not in REMOVED
        ]
        positional = [parameter for parameter in then if parameter[1] == "POSITIONAL_OR_KEYWORD"]
        assert now[: len(positional)] == positional, name
        assert all(parameter in now for parameter in then), name
        added = [parameter for parameter in now if parameter not in then]
        assert all(default is not None or kind.startswith("VAR") for _, kind, default in added), (
            name
        )


@pytest.mark.parametrize(("name", "setting"), NEW_DEFAULTS)
def test_a_new_default_is_in_the_changelog(name, setting):
    lines = changelog().splitlines()
    assert [line for line in lines if f"`{name}" in line and setting in line]


@pytest.mark.parametrize(("name", "setting"), REMOVED)
def test_a_removed_parameter_is_in_the_changelog(name, setting):
    lines = changelog().splitlines()
    assert [line for line in lines if f"`{name}" in line and setting in line]


@pytest.mark.parametrize("key", REMOVED_KEYS)
def test_a_removed_key_is_in_the_changelog(key):
    assert f"`{key}`" in changelog()


def test_every_flag_keeps_its_default(released):
    now = surface.flags()
    for flag, (default, required, *shape) in released["flags"].items():
        default = NEW_FLAG_DEFAULTS.get(flag, default)
        assert now[flag] in ([default, required, *shape], [default, False, *shape]), flag
    commands = {flag.split()[0] for flag in released["flags"]}
    added = [flag for flag in now if flag not in released["flags"] and flag.split()[0] in commands]
    assert [flag for flag in added if now[flag][1]] == []


@pytest.mark.slow
def test_every_json_key_file_and_column_is_still_written(released, outputs):
    assert set(released["outputs"]) - outputs - removed_outputs() == set()


@pytest.mark.slow
def test_a_removed_key_is_no_longer_written(outputs):
    assert outputs & removed_outputs() == set()


@pytest.mark.parametrize(("version", "release"), FIRST_RECORDED.items())
@pytest.mark.parametrize("name", surface.SAVED)
def test_a_saved_file_answers_as_it_did(name, version, release):
    record = surface.FIXTURES / f"released/{release}.json"
    released = json.loads(record.read_text(encoding="utf-8"))
    recorded = released[surface.title_of_saved(version)][name]
    assert_holds(surface.behaviour(name, version), recorded, name)


def test_every_member_in_the_reference_exists():
    assert surface.listed() - set(surface.signatures()) == set()


def test_a_member_is_listed_under_its_own_class_only():
    listed = surface.listed()
    assert {
        "Alignment.coordinates",
        "CycleReport.method",
        "OENN.fit",
        "OrdinalEmbedding.rater_lapse_",
    } <= listed
    assert {
        "POE.coordinates",
        "POE.method",
        "Bootstrap.draws",
        "Comparisons.seconds",
    } & listed == set()


def test_the_reference_lists_every_member_that_the_manual_uses():
    """So a record, which reads only the reference, misses nothing that another page promises."""
    pages = {surface.ROOT / "README.md", *surface.ROOT.glob("docs/*.md")} - {
        surface.ROOT / "docs/architecture.md"
    }
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    code = "\n".join(re.findall(r"(?s)```python\n.*?```|`[^`\n]+`", text))
    used = {*re.findall(r"(?<=[\w)\]]\.)\w+", code), *re.findall(r"\b[a-z]\w+_\b", code)}
    members = {
        name.rpartition(".")[2] for name in surface.signatures().keys() - surface.exported().keys()
    }
    listed = {name.rpartition(".")[2] for name in surface.listed() | surface.exported().keys()}
    assert (used & members) - listed == set()


def test_every_command_has_its_outputs_recorded():
    assert {line.split()[0] for line in surface.COMMANDS.values()} == {
        flag.split()[0] for flag in surface.flags()
    }
