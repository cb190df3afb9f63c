"""Each family of encoders gives on a GPU what it gives on the CPU.

The models are untrained, so none is downloaded.
"""

import numpy as np
import pytest

import poe

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("No CUDA device.", allow_module_level=True)
transformers = pytest.importorskip("transformers")
soundfile = pytest.importorskip("soundfile")
TINY = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "sat", "on", "mat"]


def save(folder, family, reader, **settings):
    torch.manual_seed(0)
    transformers.AutoModel.from_config(
        getattr(transformers, f"{family}Config")(**settings)
    ).save_pretrained(folder)
    reader.save_pretrained(folder)
    return folder


def require_same(encode, given, model):
    on_cpu, first, second = (
        encode(given, model=model, device=name, cache=False) for name in ("cpu", "cuda", "cuda")
    )
    assert first.equals(second)
    assert np.all(np.linalg.norm(first - on_cpu, axis=1) < 0.01 * np.linalg.norm(on_cpu, axis=1))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("Dinov2", TINY),
        ("ViTMAE", TINY),
        ("ResNet", {}),
        ("CLIP", {"text_config": TINY, "vision_config": TINY}),
    ],
)
def test_pictures(family, settings, tmp_path):
    pictures = dict(list(poe.datasets.simulate_objects().images.items())[:5])
    require_same(
        poe.encode_images,
        pictures,
        save(tmp_path, family, transformers.ViTImageProcessor(), **settings),
    )


@pytest.mark.parametrize("has_modules", [False, True])
def test_texts(has_modules, tmp_path):
    save(
        tmp_path,
        "Bert",
        transformers.BertTokenizer({word: number for number, word in enumerate(WORDS)}),
        **TINY,
    )
    if has_modules:
        model = pytest.importorskip("sentence_transformers").SentenceTransformer(
            str(tmp_path), device="cpu"
        )
        model.save(str(tmp_path := tmp_path / "sentences"), create_model_card=False)
    require_same(poe.encode_text, ["a cat", "a cat sat on a mat"], tmp_path)


@pytest.mark.parametrize(
    ("family", "settings"), [("Wav2Vec2", TINY), ("AST", TINY), ("Whisper", {"decoder_layers": 1})]
)
def test_sounds(family, settings, tmp_path):
    soundfile.write(
        sound := tmp_path / "sweep.wav", 0.5 * np.sin(np.arange(32_000) ** 1.3 / 100), 16_000
    )
    reader = getattr(transformers, f"{family}FeatureExtractor")()
    require_same(poe.encode_audio, [sound], save(tmp_path / "model", family, reader, **settings))
