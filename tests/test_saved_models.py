"""The format of saved models. Each released version keeps a folder in fixtures/, which is never rewritten."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import poe
from poe.saving.archive import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(tmp_path):
    poe.POE().fit([("a", "b", "c")]).save(tmp_path / "model.poe")
    return tmp_path / "model.poe"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", ["poe", "mkpoe", "ordinal", "oenn"])
def test_a_model_of_every_version_opens_whole(version, name):
    model = poe.load(FIXTURES / f"v{version}/{name}.poe")
    expected = json.loads((FIXTURES / f"v{version}/expected.json").read_text())
    assert model.decision_function(expected["rows"]) == pytest.approx(expected[name])
    assert model.get_params()["random_state"] == 0 and model.solve_report_.seconds > 0
    if name == "mkpoe":
        assert np.allclose(model.transform(expected["features"]), expected["transform"])
    if name == "ordinal":
        assert np.allclose(model.predict_proba(expected["rows"]), expected["predict_proba"]) and len(model.validation_)
        assert np.allclose(poe.load(FIXTURES / f"v{version}/bootstrap.poe").intervals(), expected["intervals"])
    if name in ("poe", "mkpoe"):
        assert len(model.graph_.to_networkx().edges) == len(model.graph_)


def test_a_migrated_model_can_be_evaluated_refitted_and_saved_again(tmp_path):
    model = poe.load(FIXTURES / "v1/ordinal.poe")
    answers = poe.datasets.simulate_answers(model.to_frame(), 600, noise=1, random_state=0)
    assert model.evaluate(answers).log_loss == pytest.approx(-np.log(model.predict_proba(answers)[:, 1]).mean(), 1e-5)
    assert model.get_params()["noise_power"] == "auto" and model.noise_power_ == 1
    poe.write_report(model, answers, tmp_path / "report.html", n_replicates=3)
    assert "nan%" not in (tmp_path / "report.html").read_text(encoding="utf-8").partition("<script")[0]
    model.save(tmp_path / "again.poe")
    assert poe.load(tmp_path / "again.poe").validation_.equals(model.validation_)


def test_the_format_outlives_a_new_parameter_and_a_renamed_attribute(saved, monkeypatch):
    def with_another(self, n_components=None, cap="paper", solver="auto", random_state=None, *, cycles="auto", new=7):
        vars(self).update(
            n_components=n_components, cap=cap, solver=solver, random_state=random_state, cycles=cycles, new=new
        )

    cap = poe.load(saved).cap_
    monkeypatch.setattr(poe.POE, "__init__", with_another)
    monkeypatch.setattr(poe.POE, "saved_state", poe.POE.saved_state | {"cap": "renamed_"})
    assert poe.load(saved).get_params()["new"] == 7 and poe.load(saved).renamed_ == cap


def test_a_file_that_lacks_part_of_the_state_is_refused(saved):
    rewrite(saved, "model.json", lambda text: text.replace(b'"embedding"', b'"something"'))
    with pytest.raises(ValueError, match="not a whole poe-embed model"):
        poe.load(saved)


def test_any_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 97):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="not a whole poe-embed model"):
            poe.load(saved)


def test_a_flipped_bit_is_refused(saved):
    content = bytearray(saved.read_bytes())
    content[content.index(poe.load(saved).graph_.weights.tobytes()) + 7] ^= 1
    saved.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        poe.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, "model.json", lambda text: json.dumps(json.loads(text) | {"format_version": 99}))
    with pytest.raises(ValueError, match="newer.*upgrade"):
        poe.load(saved)


@pytest.mark.parametrize("member", ["model.json", "0.npy"])
def test_neither_a_foreign_class_nor_a_pickle_is_loaded(saved, member):
    np.save(pickled := io.BytesIO(), np.array([{}], dtype=object))
    rewrite(
        saved, member, lambda text: text.replace(b'"POE"', b'"Path"') if member == "model.json" else pickled.getvalue()
    )
    with pytest.raises(ValueError, match="not a whole poe-embed model"):
        poe.load(saved)


def test_a_failed_save_changes_nothing(saved, monkeypatch):
    before, model = saved.read_bytes(), poe.load(saved)
    monkeypatch.setattr(np.lib.format, "write_array", lambda *_, **__: open(saved.parent / "absent/file"))  # noqa: SIM115
    with pytest.raises(OSError):
        model.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
