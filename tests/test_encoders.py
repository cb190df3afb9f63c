"""Pictures and text as features, with the real default models."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import poe
from tests.test_cli import facts, run

pytestmark = pytest.mark.usefixtures("pretrained")


@pytest.fixture(scope="module")
def sample():
    return poe.datasets.simulate_objects()


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the batches that reach the network."""
    from poe.features.pretrained import Network

    sizes, call = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda self, inputs: sizes.append(len(inputs)) or call(self, inputs))
    return sizes


def test_a_picture_is_the_class_token_that_transformers_gives(sample):
    import transformers

    picture, name = sample.images["gloss03-b"].convert("RGB"), "facebook/dinov2-small"
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(picture, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state[0, 0].detach().numpy()
    assert poe.encode_images({"a": picture}).loc["a"].to_numpy() == pytest.approx(expected, abs=1e-3)


def test_transparency_rotation_and_depth_do_not_change_a_picture(sample, tmp_path):
    grey = np.asarray(sample.images["gloss09-e"].convert("L")).copy()
    grey[:20] = 255
    Image.fromarray(grey).convert("RGB").save(tmp_path / "plain.png")
    Image.fromarray(grey).save(tmp_path / "grey.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.tif")
    clear = np.dstack([grey, np.full_like(grey, 255)])
    clear[:20] = 0
    Image.fromarray(clear).save(tmp_path / "clear.png")
    (turned := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=turned)
    for junk in ("._plain.png", "notes.pdf", "Thumbs.db"):
        (tmp_path / junk).write_text("no picture")
    with pytest.warns(poe.DataWarning, match="Not read.*notes.pdf"):
        vectors = poe.encode_images(tmp_path)
    assert vectors.index.tolist() == ["clear", "deep", "grey", "plain", "turned"]
    assert np.abs(vectors - vectors.loc["plain"]).max(axis=None) < 1e-3


def test_nothing_is_encoded_twice(encoded, tmp_path):
    for shade in range(5):
        Image.new("L", (9, 9), 40 + shade).save(tmp_path / f"{shade}.png")
    shutil.copy(tmp_path / "0.png", tmp_path / "copy.png")
    first = poe.encode_images(tmp_path, batch_size=3)
    Image.new("L", (9, 9), 200).save(tmp_path / "4.png")
    second = poe.encode_images(tmp_path, items=["stimuli/0.png", "1.png"])
    assert encoded == [3, 2, 1] and second.index[:3].tolist() == ["stimuli/0.png", "1.png", "2"]
    assert (first.to_numpy() == second.to_numpy()).all(axis=1).tolist() == [True] * 4 + [False, True]


def test_texts_mean_the_same_alone_and_in_a_batch():
    texts = {"cat": "a small cat", "kitten": "a kitten", "jet": "a jet plane, taking off from a long wet runway"}
    vectors = poe.encode_text(texts, cache=False)
    assert poe.encode_text(["a kitten"], cache=False).iloc[0].tolist() == pytest.approx(
        vectors.loc["kitten"].tolist(), abs=1e-4
    )
    assert vectors.T.corr().loc["cat", "kitten"] > vectors.T.corr().loc["cat", "jet"] + 0.3
    assert poe.Kernel(vectors).kind == "cosine"
    with pytest.warns(poe.DataWarning, match="Only the start.*'long'"):
        poe.encode_text({"long": "word " * 2000})
    with pytest.raises(ValueError, match="no text for 1 item: 'b'"):
        poe.encode_text({"a": "x", "b": np.nan})


def test_a_model_loads_from_a_folder_but_its_code_is_never_run(tmp_path):
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    for loader in (transformers.AutoModel, transformers.AutoTokenizer):
        loader.from_pretrained(name).save_pretrained(tmp_path)
    assert np.allclose(poe.encode_text(["cat"], model=tmp_path), poe.encode_text(["cat"]), atol=1e-5)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="could not be loaded"):
        poe.encode_text(["cat"], model=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_damaged_picture_is_named(sample, tmp_path):
    sample.images["gloss01-a"].save(path := tmp_path / "half.png")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="half.png could not be read as a picture"):
        poe.encode_images(tmp_path)


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("sys.modules['transformers'] = None", "ImportError: Encoding pictures or text needs"),
        ("os.environ.update(HF_HUB_OFFLINE='1', HF_HOME=sys.argv[1])", "ValueError: The model 'sentence-"),
    ],
    ids=["no extra", "no network"],
)
@pytest.mark.slow
def test_what_is_missing_is_named(setup, cause, tmp_path):
    script = f"import os, sys; {setup}; import poe; poe.encode_text(['cat'])"
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].startswith(cause)


def test_from_a_folder_of_pictures_to_a_new_pictures_neighbours(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample.write(".")
    (tmp_path / "new").mkdir()
    (tmp_path / "images/gloss06-c.png").rename("new/gloss06-c.png")
    rows = sample.answers.to_frame()[list("ijkl")]
    (rows[~rows.eq("gloss06-c").any(axis=1)].head(800) + ".png").to_csv("few.csv", index=False)
    summary = facts("fit", "few.csv", "--features", "looks=images", "--no-report")
    assert summary["method"] == "ordinal" and summary["free_share"] < 0.5
    nearest = facts("neighbors", "out", "--features", "looks=new", "--count", 3)["neighbors"]
    assert all(abs(int(row["neighbor"][5:7]) - 6) <= 1 and row["neighbor"][8] in "bcd" for row in nearest)
    assert run("transform", "out", "--features", "looks=new/gloss06-c.png").stdout.startswith("item,x1")
    with pytest.raises(ValueError, match="poe.encode_images.*dinov2-small"):
        poe.load("out/model.poe").transform({"looks": "new"})
