"""A program written against a release keeps working. The records in fixtures/released are never rewritten."""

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
NEW_FLAG_DEFAULTS = {"export --keep": "0.5"}


@pytest.fixture(params=sorted(surface.FIXTURES.glob("released/*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def outputs():
    """The record of 0.1.0 holds some keys that come from its study. Later records hold their general form."""
    found = surface.outputs()
    return {*found, *map(surface.without_data, found)}


def assert_holds(now, then, where):
    """Equal, but for rounding and for keys that were added."""
    if isinstance(then, dict):
        for key, part in then.items():
            assert_holds(now[key], part, f"{where}.{key}")
    elif isinstance(then, list):
        for new, old in zip(now, then, strict=True):
            assert_holds(new, old, where)
    else:
        assert now == (
            pytest.approx(then, rel=1e-5, abs=1e-9, nan_ok=True)
            if isinstance(then, float)
            else then
        ), where


def test_every_call_is_still_accepted(released):
    now = surface.signatures()
    assert set(released["signatures"]) <= set(now)
    for name, then in released["signatures"].items():
        if then is not None:
            then = [
                [each, kind, NEW_DEFAULTS.get((name, each), default)]
                for each, kind, default in then
                if (name, each) not in REMOVED
            ]
            positional = [each for each in then if each[1] == "POSITIONAL_OR_KEYWORD"]
            assert now[name][: len(positional)] == positional, name
            assert all(each in now[name] for each in then), name
            added = [each for each in now[name] if each not in then]
            assert all(
                default is not None or kind.startswith("VAR") for _, kind, default in added
            ), name


@pytest.mark.parametrize(("name", "setting"), NEW_DEFAULTS)
def test_a_new_default_is_in_the_changelog(name, setting):
    lines = (surface.ROOT / "CHANGELOG.md").read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if f"`{name}" in line and setting in line]


@pytest.mark.parametrize(("name", "setting"), REMOVED)
def test_a_removed_parameter_is_in_the_changelog(name, setting):
    lines = (surface.ROOT / "CHANGELOG.md").read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if f"`{name}" in line and setting in line]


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
    assert set(released["outputs"]) - outputs == set()


@pytest.mark.parametrize("name", surface.SAVED)
def test_a_version_1_file_answers_as_it_did(released, name):
    assert_holds(surface.behaviour(name), released["saved"][name], name)


@pytest.mark.parametrize("name", surface.SAVED)
def test_a_version_2_file_answers_as_it_did(name):
    released = json.loads((surface.FIXTURES / "released/0.2.0.json").read_text(encoding="utf-8"))
    assert_holds(surface.behaviour(name, 2), released["saved v2"][name], name)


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
