"""Which commit of a model is loaded, and what happens when the hub does not answer.

The hub is a stand-in on localhost, and its models are tiny and untrained.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from PIL import Image

import poe
from tests.commands import facts, run

pytestmark = pytest.mark.slow
huggingface_hub = pytest.importorskip("huggingface_hub")
OLD, NEW, UNMERGED = "a" * 40, "b" * 40, "c" * 40
WORDS = ["cat", "dog", "fox", "jet", "car", "bus"]
TEXT_MODELS = ["plain", "sentences"]


class Hub(ThreadingHTTPServer):
    """It serves the model "lab/NAME" at a commit from the folder NAME/COMMIT."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = root
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.branches = {"main": OLD, "v1": OLD, "refs/pr/1": UNMERGED}
        self.state = "up"
        self.is_mirror = False  # A mirror says that it has no such file only by its status.
        self.requests = []
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append(unquote(self.path))
        if hub.state == "hanging":
            hub.closing.wait()
        elif hub.state == "failing":
            self.reply(503)
        elif hub.state == "up":
            self.answer([unquote(part) for part in urlsplit(self.path).path.split("/")[1:]])

    do_HEAD = do_GET

    def answer(self, parts):
        is_api = parts[0] == "api"
        _, name, action, revision, *file = [*parts[2 * is_api :], "", "", ""]
        commit = self.server.branches.get(revision or "main", revision)
        folder = self.server.root / name / commit
        path = folder.joinpath(*file)
        headers = {"X-Repo-Commit": commit}
        if not folder.is_dir():
            self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        elif is_api and action == "tree" and path.is_dir():
            files = [each.relative_to(folder) for each in path.rglob("*") if each.is_file()]
            tree = [{"type": "file", "path": str(each), "size": 1, "oid": "0"} for each in files]
            self.reply(200, body=json.dumps(tree).encode())
        elif is_api and action in ("", "revision"):
            files = [each.relative_to(folder) for each in folder.rglob("*") if each.is_file()]
            siblings = [{"rfilename": str(each)} for each in files]
            about = {"id": f"lab/{name}", "sha": commit, "private": False, "siblings": siblings}
            self.reply(200, body=json.dumps(about).encode())
        elif not is_api and path.is_file():
            body = path.read_bytes()
            self.reply(200, headers | {"ETag": hashlib.sha256(body).hexdigest()}, body)
        elif self.server.is_mirror and not is_api:
            self.reply(404)
        else:
            self.reply(404, headers | {"X-Error-Code": "EntryNotFound"})

    def reply(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in (dict(headers) | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Each commit has its own weights, and its own vocabulary or way to prepare pictures."""
    sentence_transformers = pytest.importorskip("sentence_transformers")
    import torch
    import transformers

    root = tmp_path_factory.mktemp("hub")
    tiny = dict.fromkeys(["hidden_size", "intermediate_size"], 8)
    tiny |= dict.fromkeys(["num_hidden_layers", "num_attention_heads"], 1)
    for seed, commit in enumerate([OLD, NEW]):
        torch.manual_seed(seed)
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *np.roll(WORDS, seed).tolist()]
        network = transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **tiny))
        plain = root / "plain" / commit
        network.save_pretrained(plain)
        vocabulary = {token: number for number, token in enumerate(tokens)}
        transformers.BertTokenizer(vocabulary).save_pretrained(plain)
        sentences = sentence_transformers.SentenceTransformer(str(plain), device="cpu")
        sentences.save(str(root / "sentences" / commit), create_model_card=False)

        looks = root / "looks" / commit
        config = transformers.ViTConfig(image_size=8, patch_size=4, **tiny)
        transformers.ViTModel(config).save_pretrained(looks)
        reader = transformers.ViTImageProcessor(size=8, image_mean=[seed / 2] * 3)
        reader.save_pretrained(looks)

    # Only a pull request has safetensors for these.
    for name in TEXT_MODELS:
        for commit in (OLD, UNMERGED):
            shutil.copytree(root / name / OLD, root / f"pickled-{name}" / commit)
        merged = root / f"pickled-{name}" / OLD
        (merged / "model.safetensors").unlink()
        torch.save(network.state_dict(), merged / "pytorch_model.bin")
    return root


@pytest.fixture
def hub(models, tmp_path, monkeypatch):
    from transformers import modeling_utils
    from transformers.utils import hub as transformers_hub

    server = Hub(models)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    constants = huggingface_hub.constants
    template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", server.address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.address)
    monkeypatch.setattr(transformers_hub, "_hf_api", None, raising=False)  # It is made afresh.
    monkeypatch.setenv("POE_CACHE", str(tmp_path / "vectors"))
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.chdir(tmp_path)

    # The service's address is fixed, so a record of the calls stands in for it.
    server.conversions = []

    def convert(name, **_):
        server.conversions.append(name)
        return str(models / name.removeprefix("lab/") / UNMERGED / "model.safetensors"), "", False

    monkeypatch.setattr(modeling_utils, "auto_conversion", convert)
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


def encode(name, model=None, **settings):
    model = model or f"lab/{name}"
    if name == "looks":
        return poe.encode_images({"a": Image.linear_gradient("L")}, model=model, **settings)
    return poe.encode_text(WORDS, model=model, **settings)


@pytest.mark.parametrize("name", [*TEXT_MODELS, "looks"])
def test_every_file_comes_from_the_commit_that_was_asked_for(name, hub, models):
    hub.branches["main"] = NEW
    for revision, commit in [(OLD, OLD), ("v1", OLD), (None, NEW)]:
        hub.requests.clear()
        vectors = encode(name, revision=revision, cache=False)
        assert vectors.equals(encode(name, models / name / commit))
        assert vectors.attrs["encoder"]["version"] == f"lab/{name} {commit}"
        files = [path for path in hub.requests if "/resolve/" in path and commit not in path]
        assert set(files) <= {f"/lab/{name}/resolve/{revision or 'main'}/config.json"}


def test_the_recorded_version_pins_its_own_model_and_no_other(hub):
    first = encode("plain", revision=OLD)
    version = first.attrs["encoder"]["version"]
    hub.branches["main"] = NEW
    assert encode("plain", revision=version, cache=False).equals(first)
    with pytest.raises(ValueError, match="is not one of the model 'lab/looks'"):
        encode("looks", revision=version)


@pytest.mark.parametrize("name", TEXT_MODELS)
def test_a_model_without_safetensors_is_refused_and_not_converted(name, hub):
    import transformers

    with pytest.raises(ValueError, match="It needs safetensors weights"):
        encode(f"pickled-{name}")
    assert hub.conversions == []
    assert not [path for path in hub.requests if "refs/pr" in path or "discussions" in path]
    assert not [each for each in threading.enumerate() if "conversion" in each.name]
    assert "DISABLE_SAFETENSORS_CONVERSION" not in os.environ

    # Left to itself, transformers does turn to the service.
    transformers.AutoModel.from_pretrained(f"lab/pickled-{name}", use_safetensors=True)
    assert hub.conversions == [f"lab/pickled-{name}"]


def test_a_saved_model_encodes_new_items_with_the_commit_of_its_fit(hub, tmp_path):
    hub.branches["main"] = NEW
    (tmp_path / "words.csv").write_text("item,text\n" + "".join(f"{w},{w}\n" for w in WORDS))
    vectors = encode("plain", revision=OLD)
    answers = poe.datasets.simulate_answers(vectors, 60, random_state=0)
    answers.to_frame()[list("ijkl")].to_csv("answers.csv", index=False)
    features = ["--features", "words=words.csv"]
    quick = ["--method", "mkpoe", "--set", "beta=1", "--no-report"]
    facts("fit", "answers.csv", *features, "--encoder", "words=lab/plain@v1", *quick)
    model = poe.load("out/model.poe")
    assert model.kernels["words"].encoder == vectors.attrs["encoder"]

    hub.branches["v1"] = NEW
    shutil.rmtree("vectors")
    placed = facts("transform", "out", *features)["coordinates"]
    assert np.allclose(placed, model.transform({"words": vectors}), atol=1e-4)
    with pytest.raises(ValueError, match=f"another version.*model='lab/plain', revision='{OLD}'"):
        model.transform({"words": encode("plain")})


def test_a_revision_that_does_not_exist_is_named(hub, models):
    for revision in ("v9", "d" * 40):
        with pytest.raises(ValueError, match=f"'lab/plain' at the revision '{revision}'"):
            encode("plain", revision=revision)
    with pytest.raises(ValueError, match="is a folder, so it has no revisions"):
        encode("plain", models / "plain" / OLD, revision="v1")


@pytest.mark.parametrize("state", ["hanging", "failing", "dropping"])
@pytest.mark.parametrize(
    ("name", "revision"), [("plain", None), ("sentences", OLD), ("looks", "v1")]
)
def test_a_downloaded_model_asks_a_silent_hub_only_once(name, revision, state, hub, monkeypatch):
    hub.is_mirror = name == "plain"
    expected = encode(name, revision=revision, cache=False)
    monkeypatch.setattr("poe.io.features.model_files._SECONDS_IF_CACHED", 0.3)
    hub.state = state
    hub.requests.clear()
    assert encode(name, revision=revision, cache=False).equals(expected)
    assert len(hub.requests) <= 1


def test_a_model_that_was_never_downloaded_is_refused_when_the_hub_hangs(hub, monkeypatch):
    monkeypatch.setattr("poe.io.features.model_files._SECONDS_OTHERWISE", 0.1)
    hub.state = "hanging"
    with pytest.raises(ValueError, match="could not be downloaded: .* connection to huggingface"):
        encode("sentences")


@pytest.mark.parametrize("name", TEXT_MODELS)
def test_a_tokenizer_that_was_not_downloaded_is_not_made_up(name, hub, tmp_path):
    encode(name, cache=False)
    next(tmp_path.glob("downloads/*/snapshots/*/tokenizer.json")).unlink()
    hub.state = "failing"
    with pytest.raises(ValueError, match="connection to huggingface.co"):
        encode(name, cache=False)


def test_cached_vectors_need_no_torch_and_no_hub_and_keep_their_warning(hub, tmp_path):
    texts = {"short": "cat", "long": "dog " * 600}
    with pytest.warns(poe.DataWarning, match="Only the start.*'long'"):
        expected = poe.encode_text(texts, model="lab/sentences", device="cpu")
    hub.state = "hanging"
    script = (
        "import sys, poe, poe.io.features.model_files as files; files._SECONDS_IF_CACHED = 0.3; "
        f"print(poe.encode_text({texts}, model='lab/sentences', device='cpu').values.tolist()); "
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    environment = os.environ | {"HF_ENDPOINT": hub.address, "HF_HUB_CACHE": "downloads"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert json.loads(result.stdout) == expected.to_numpy().tolist()
    assert "Only the start" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "fit --device cuda",
        "fit --set device=cuda",
        "compare --device cuda",
        "compare --set ordinal.device=cuda",
    ],
)
def test_a_gpu_that_is_not_there_is_refused_before_the_hub_is_asked(
    command, hub, tmp_path, monkeypatch
):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    (tmp_path / "answers.csv").write_text("anchor,closer,farther\ncat,dog,jet\n")
    (tmp_path / "words.csv").write_text("item,text\ncat,a cat\ndog,a dog\njet,a jet\n")
    options = ["--features", "words=words.csv", "--encoder", "words=lab/plain"]
    refusal = run(*command.split(), "answers.csv", *options, status=2).stderr
    assert "no CUDA device" in " ".join(refusal.split())
    with pytest.raises(ValueError, match="no CUDA device"):
        encode("plain", device="cuda")
    assert hub.requests == []
