"""Pictures and text as features, with the default models and tiny ones of other families."""

import importlib.util
import itertools
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import poe
from poe.io.features.encoders import IMAGE_MODEL, TEXT_MODEL
from tests.commands import facts, run

pytestmark = pytest.mark.usefixtures("pretrained")
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
SMALL_PICTURES = TINY | {"image_size": 32, "patch_size": 8, "initializer_range": 0.5}
TEXTS = ["a cat", "a small cat sat on a long wet runway", "word " * 400]
WORDS = ["cat", "dog", "fox", "jet", "car", "bus", "oak", "elm"]


@pytest.fixture(scope="module")
def sample():
    return poe.datasets.simulate_objects()


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the batches that reach the network."""
    from poe.io.features.pretrained import PretrainedEncoder

    sizes = []
    call = PretrainedEncoder.__call__

    def counting_call(self, inputs):
        sizes.append(len(inputs))
        return call(self, inputs)

    monkeypatch.setattr(PretrainedEncoder, "__call__", counting_call)
    return sizes


def test_a_picture_is_the_class_token_that_transformers_gives(sample):
    import transformers

    picture, name = sample.images["gloss03-b"].convert("RGB"), "facebook/dinov2-small"
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(picture, return_tensors="pt")
    expected = (
        transformers.AutoModel.from_pretrained(name)(**inputs)
        .last_hidden_state[0, 0]
        .detach()
        .numpy()
    )
    assert poe.encode_images({"a": picture}).loc["a"].to_numpy() == pytest.approx(
        expected, abs=1e-3
    )


def test_transparency_rotation_and_depth_do_not_change_a_picture(sample, tmp_path):
    grey = np.asarray(sample.images["gloss09-e"].convert("L")).copy()
    grey[:20] = 255
    Image.fromarray(grey).convert("RGB").save(tmp_path / "plain.png")
    Image.fromarray(grey).save(tmp_path / "grey.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.tif")
    clear = np.dstack([grey, np.full_like(grey, 255)])
    clear[:20] = 0
    Image.fromarray(clear).save(tmp_path / "clear.png")
    turned = Image.Exif()
    turned[0x0112] = 6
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
    assert encoded == [3, 2, 1]
    assert second.index[:3].tolist() == ["stimuli/0.png", "1.png", "2"]
    are_same = (first.to_numpy() == second.to_numpy()).all(axis=1)
    assert are_same.tolist() == [True, True, True, True, False, True]


def test_texts_mean_the_same_alone_and_in_a_batch():
    texts = {
        "cat": "a small cat",
        "kitten": "a kitten",
        "jet": "a jet plane, taking off from a long wet runway",
    }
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
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(TEXT_MODEL).save(str(tmp_path), create_model_card=False)
    assert np.allclose(
        poe.encode_text(["cat"], model=tmp_path), poe.encode_text(["cat"]), atol=1e-5
    )
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="could not be loaded"):
        poe.encode_text(["cat"], model=tmp_path)
    (tmp_path / "modules.json").write_text(
        json.dumps([{"idx": 0, "name": "0", "path": "", "type": "own.Model"}])
    )
    with pytest.raises(ValueError, match="could not be loaded"):
        poe.encode_text(["cat"], model=tmp_path)
    (tmp_path / "modules.json").unlink()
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
        (
            "os.environ.update(HF_HUB_OFFLINE='1', HF_HOME=sys.argv[1])",
            "ValueError: The model 'sentence-",
        ),
    ],
    ids=["no extra", "no network"],
)
@pytest.mark.slow
def test_what_is_missing_is_named(setup, cause, tmp_path):
    script = f"import os, sys; {setup}; import poe; poe.encode_text(['cat'], cache=False)"
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True
    )
    assert result.stderr.splitlines()[-1].startswith(cause)


def test_from_a_folder_of_pictures_to_a_new_pictures_neighbours(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample.write(".")
    (tmp_path / "new").mkdir()
    (tmp_path / "images/gloss06-c.png").rename("new/gloss06-c.png")
    rows = sample.answers.to_frame()[list("ijkl")]
    (rows[~rows.eq("gloss06-c").any(axis=1)].head(800) + ".png").to_csv("few.csv", index=False)
    summary = facts("fit", "few.csv", "--features", "looks=images", "--no-report")
    assert summary["method"] == "ordinal"
    assert summary["free_share"] < 0.5
    nearest = facts("neighbors", "out", "--features", "looks=new", "--count", 3)["neighbors"]
    assert all(abs(int(row["neighbor"][5:7]) - 6) <= 1 for row in nearest)
    assert all(row["neighbor"][8] in "bcd" for row in nearest)
    assert run("transform", "out", "--features", "looks=new/gloss06-c.png").stdout.startswith(
        "item,x1"
    )
    with pytest.raises(ValueError, match="poe.encode_images.*dinov2-small"):
        poe.load("out/model.poe").transform({"looks": "new"})


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def small_reader():
    import transformers

    return transformers.AutoImageProcessor.from_pretrained(
        IMAGE_MODEL, size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}
    )


def test_a_long_text_gets_the_vector_that_sentence_transformers_gives():
    from sentence_transformers import SentenceTransformer

    # The last is past the model's 256 tokens, and within BERT's 512.
    texts = [*TEXTS[:2], "a cat " * 130 + "a jet plane " * 60]
    with pytest.warns(poe.DataWarning, match="Only the start.* 1 item"):
        vectors = poe.encode_text(texts)
    assert vectors.to_numpy() == pytest.approx(
        SentenceTransformer(TEXT_MODEL).encode(texts), abs=1e-5
    )


def test_class_token_pooling_dense_layers_and_prompts_are_kept(tmp_path):
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    network = transformers.BertModel(transformers.BertConfig(**TINY, initializer_range=0.5))
    base = saved(tmp_path / "base", network, transformers.AutoTokenizer.from_pretrained(TEXT_MODEL))
    for _ in range(2):  # The second differs only in a subfolder, which the cache must notice.
        parts = [modules.Transformer(str(base)), modules.Pooling(16, "cls"), modules.Dense(16, 5)]
        model = SentenceTransformer(
            modules=parts, prompts={"query": "query: "}, default_prompt_name="query"
        )
        model.save(str(tmp_path / "model"), create_model_card=False)
        assert poe.encode_text(TEXTS, model=tmp_path / "model").to_numpy() == pytest.approx(
            model.encode(TEXTS), abs=1e-5
        )
    config = json.loads((path := tmp_path / "model/config.json").read_text())
    path.write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(ValueError, match="lacks some of its weights"):
        poe.encode_text(TEXTS, model=tmp_path / "model")


def test_a_model_without_such_settings_gives_the_mean_over_its_tokens():
    import transformers

    name = "distilbert/distilbert-base-uncased"
    inputs = transformers.AutoTokenizer.from_pretrained(name)(TEXTS[0], return_tensors="pt")
    expected = (
        transformers.AutoModel.from_pretrained(name)(**inputs)
        .last_hidden_state[0]
        .mean(0)
        .detach()
        .numpy()
    )
    assert poe.encode_text(TEXTS[:2], model=name).iloc[0].to_numpy() == pytest.approx(
        expected, abs=1e-4
    )


def test_with_no_connection_a_models_settings_are_not_taken_to_be_absent(tmp_path, monkeypatch):
    import huggingface_hub
    import transformers

    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        huggingface_hub.hf_hub_download(TEXT_MODEL, name)
    real = huggingface_hub.constants.HF_HUB_CACHE + "/models--" + TEXT_MODEL.replace("/", "--")
    shutil.copytree(
        real,
        tmp_path / real.rpartition("/")[2],
        ignore=shutil.ignore_patterns("modules.json", "blobs"),
    )
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    # The network itself is all there, so it could have been run with the wrong settings.
    assert transformers.AutoModel.from_pretrained(TEXT_MODEL).config.hidden_size == 384
    with pytest.raises(ValueError, match="connection to huggingface.co"):
        poe.encode_text(["cat"], cache=False)


@pytest.mark.parametrize(("family", "padding"), [("Siglip", "max_length"), ("CLIP", False)])
def test_a_model_of_pictures_and_text_gives_each_towers_vector(
    family, padding, sample, tmp_path, monkeypatch
):
    import transformers

    words, reader = transformers.AutoTokenizer.from_pretrained(TEXT_MODEL), small_reader()
    words.model_input_names = ["input_ids"] + ["attention_mask"] * (family == "CLIP")
    words.init_kwargs["model_input_names"] = words.model_input_names
    text = TINY | {
        "vocab_size": len(words),
        "max_position_embeddings": 20,
        "eos_token_id": words.sep_token_id,
    }
    config = getattr(transformers, f"{family}Config")(
        text_config=text, vision_config=SMALL_PICTURES
    )
    saved(tmp_path, model := transformers.AutoModel.from_config(config).eval(), words, reader)
    alone = [
        words([each], padding=padding, max_length=20, return_tensors="pt") for each in TEXTS[:2]
    ]
    expected = np.vstack([model.get_text_features(**each).pooler_output.detach() for each in alone])
    assert poe.encode_text(TEXTS[:2], model=tmp_path).to_numpy() == pytest.approx(
        expected, abs=1e-4
    )
    picture = sample.images["gloss03-b"].convert("RGB")
    expected = (
        model.get_image_features(**reader(picture, return_tensors="pt"))
        .pooler_output.detach()
        .numpy()
    )
    assert poe.encode_images({"a": picture}, model=tmp_path).to_numpy() == pytest.approx(
        expected, abs=1e-4
    )
    if family == "Siglip":  # Another family with its habit would be caught.
        monkeypatch.setattr("poe.io.features.families._PADDED_TO_FULL_LENGTH", ())
        with pytest.raises(ValueError, match="vectors change from one batch or run to the next"):
            poe.encode_text(TEXTS[:2], model=tmp_path, cache=False)


@pytest.mark.parametrize("family", ["ViTMAE", "IJepa", "ViT"])
def test_a_picture_model_is_pooled_as_its_family_is(family, sample, tmp_path):
    import transformers

    config = getattr(transformers, f"{family}Config")(**SMALL_PICTURES)
    model = getattr(transformers, f"{family}Model")(
        config, **{"add_pooling_layer": False} if family == "ViT" else {}
    )
    saved(tmp_path, model.eval(), reader := small_reader())
    picture, model.config.mask_ratio = sample.images["gloss03-b"].convert("RGB"), 0.0
    hidden = model(**reader(picture, return_tensors="pt")).last_hidden_state[0].detach().numpy()
    first, second = (
        poe.encode_images({"a": picture}, model=tmp_path, cache=False) for _ in range(2)
    )
    assert first.loc["a"].to_numpy() == pytest.approx(
        hidden.mean(0) if family == "IJepa" else hidden[0], abs=1e-4
    )
    assert first.equals(second)


def test_a_family_whose_pooling_is_unknown_is_refused(sample, tmp_path):
    import transformers

    config = transformers.YolosConfig(**SMALL_PICTURES | {"image_size": [32, 32]})
    saved(tmp_path, transformers.YolosModel(config, add_pooling_layer=False), small_reader())
    with pytest.raises(ValueError, match="how to pool a 'yolos' is not known. Use another model"):
        poe.encode_images({"a": sample.images["gloss03-b"]}, model=tmp_path)


def test_a_timm_model_gives_timms_own_vector_or_says_to_install_it(sample):
    picture, name = sample.images["gloss03-b"].convert("RGB"), "timm/resnet18.a1_in1k"
    if not importlib.util.find_spec("timm"):
        with pytest.raises(ValueError, match="timm is not installed. Run: pip install timm"):
            poe.encode_images({"a": picture}, model=name)
        return
    import timm

    model = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(prepare(picture)[None]).detach().numpy()
    assert poe.encode_images({"a": picture}, model=name).to_numpy() == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("shape", [(672, 224), (100, 130), (300, 3000)])
def test_the_very_ends_of_a_long_picture_are_seen(shape):
    pictures = np.full((3, *shape), 200, np.uint8)
    along = pictures if shape[0] > shape[1] else pictures.swapaxes(1, 2)
    along[1, : max(shape) // 50] = along[2, -max(shape) // 50 :] = 0
    named = dict(enumerate(map(Image.fromarray, pictures)))
    vectors = poe.encode_images(named)
    assert np.linalg.norm(vectors[1:] - vectors.loc[0], axis=1).min() > 1


def test_a_model_that_crops_nothing_gets_the_picture_as_it_is(sample, tmp_path):
    import transformers

    reader = transformers.AutoImageProcessor.from_pretrained(
        IMAGE_MODEL, size={"height": 32, "width": 32}, do_center_crop=False
    )
    saved(
        tmp_path,
        model := transformers.ViTModel(transformers.ViTConfig(**SMALL_PICTURES)).eval(),
        reader,
    )
    picture = sample.images["gloss03-b"].convert("RGB").resize((30, 90))
    expected = model(**reader(picture, return_tensors="pt")).pooler_output.detach().numpy()
    assert poe.encode_images({"a": picture}, model=tmp_path).to_numpy() == pytest.approx(
        expected, abs=1e-4
    )


def saved_model_of_words(vectors, folder):
    answers = poe.datasets.simulate_answers(vectors, 200, random_state=0)
    model = poe.MKPOE({"words": poe.Kernel(vectors, "linear")}, beta=1.0).fit(answers)
    model.save(folder / "model.poe")
    (folder / "new.csv").write_text("item,text\nnew,cat\nother,dog\n")
    return model


def test_the_commands_encode_with_the_models_own_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vectors = poe.encode_text(WORDS)
    assert vectors.attrs["encoder"]["recipe"] == "0.3"
    model = saved_model_of_words(vectors, tmp_path)
    placed = facts("transform", "model.poe", "--features", "words=new.csv")["coordinates"]
    expected = model.to_frame().loc[["cat", "dog"]].to_numpy()
    assert np.array(placed) == pytest.approx(expected, abs=1e-3)


def test_for_a_model_of_release_0_2_the_commands_take_only_stored_vectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vectors = poe.encode_text(WORDS)
    del vectors.attrs["encoder"]["recipe"]  # As that release saved it.
    model = saved_model_of_words(vectors, tmp_path)
    for command in ("transform", "neighbors"):
        refusal = run(command, "model.poe", "--features", "words=new.csv", status=2).stderr
        assert "fit again" in " ".join(refusal.split())

    vectors.loc[["cat", "dog"]].to_csv("stored.csv")
    placed = facts("transform", "model.poe", "--features", "words=stored.csv")["coordinates"]
    expected = model.to_frame().loc[["cat", "dog"]].to_numpy()
    assert np.array(placed) == pytest.approx(expected, abs=1e-3)


def test_vectors_from_another_device_or_precision_are_not_reused(monkeypatch):
    import torch

    numbers, picture = itertools.count(), {"a": Image.new("L", (3, 3), 77)}
    monkeypatch.setattr("poe.io.features.pretrained.working_device", torch.device)
    monkeypatch.setattr("poe.compute.torch_device.working_device", torch.device)
    monkeypatch.setattr(
        "poe.io.features.pretrained.PretrainedEncoder.__call__",
        lambda *_: np.float32([[next(numbers)]]),
    )
    assert [
        poe.encode_images(picture, device=name).iloc[0, 0] for name in ("cpu", "cuda", "cpu")
    ] == [0, 1, 0]
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        assert poe.encode_images(picture, device="cuda").iloc[0, 0] == 2
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
