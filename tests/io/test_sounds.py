"""Sounds as features: reading them, the built-in views, pretrained models, and the commands."""

import base64
import io
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.signal import resample_poly
from scipy.spatial.distance import pdist

import poe
from poe.io.features import descriptors, stimuli
from poe.io.features.sounds import read_sound
from poe.io.tables.cells import write_csv
from tests.commands import facts

soundfile = pytest.importorskip("soundfile")
from benchmarks import sounds  # noqa: E402
from benchmarks.sounds import RATE, VIEWS, note, write  # noqa: E402


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CACHE", str(tmp_path / ".cache"))


@pytest.fixture(scope="module")
def phrases(tmp_path_factory):
    """A folder of sounds that vary independently in the three views, and the truth of each view."""
    folder = tmp_path_factory.mktemp("phrases")
    return folder, sounds.write_phrases(folder, 40, seed=7)


@pytest.mark.parametrize("view", VIEWS)
def test_rate_format_channels_level_and_silent_ends_barely_change_a_vector(view, phrases, tmp_path):
    among = poe.encode_audio(sorted(phrases[0].iterdir())[:10], model=view)
    samples = soundfile.read(phrases[0] / "phrase00.wav")[0]
    for rate in (16_000, 44_100, 96_000):
        soundfile.write(tmp_path / f"{rate}.wav", resample_poly(samples, rate, RATE), rate)
    for ending in ("AIFF", "flac", "ogg", "mp3"):
        soundfile.write(tmp_path / f"{ending}.{ending}", samples, RATE)
    others = {
        "opposed": np.column_stack([samples, -samples]),
        "one of six": np.outer(samples, np.arange(6) == 4),
        "quiet": samples / 10,
        "padded": np.pad(samples, 12_345),
    }
    for name, other in others.items():
        soundfile.write(tmp_path / f"{name}.wav", other, RATE)
    gaps = np.linalg.norm(poe.encode_audio(tmp_path, model=view) - among.loc["phrase00"], axis=1)
    assert len(gaps) == 11
    assert gaps.max() < 0.15 * np.median(pdist(among))
    assert poe.encode_audio(phrases[0] / "phrase03.wav", model=view, cache=False).equals(among[3:4])


@pytest.mark.parametrize("view", VIEWS)
def test_the_default_kernel_and_euclidean_distances_rank_alike(view, phrases):
    vectors = poe.encode_audio(sorted(phrases[0].iterdir())[:6], model=view)
    assert poe.Kernel(vectors).kind == "cosine"
    assert pdist(vectors, "sqeuclidean") == pytest.approx(2 * pdist(vectors, "cosine"), abs=1e-6)
    assert vectors.attrs["encoder"] == {
        "input": "audio",
        "model": view,
        "version": view,
        "recipe": "0.3",
    }


def test_the_pitch_classes_of_a_chord_are_its_notes_in_any_octave(tmp_path):
    d3_f_sharp4_a4 = (146.83, 369.99, 440.0)
    chord = sum(note(hertz, 1.0, slope=2) for hertz in d3_f_sharp4_a4)
    strengths = poe.encode_audio(write(tmp_path / "chord.wav", chord), model="pitch").loc["chord"]
    assert set(strengths[strengths > 0.2].index) == {2, 6, 9}


def test_the_rhythm_of_a_metronome_peaks_at_its_beat(tmp_path):
    clicks = np.tile(np.pad(note(880, 0.05), (0, round(0.65 * RATE))), 8)
    by_lag = poe.encode_audio(write(tmp_path / "clicks.wav", clicks), model="rhythm").to_numpy()[
        0, :96
    ]
    assert np.geomspace(0.1, 4, 96)[by_lag.argmax()] == pytest.approx(0.7, rel=0.03)


@pytest.mark.slow
def test_mkpoe_names_the_view_that_planted_listeners_used(phrases):
    weights = sounds.weights_for_planted_listeners(*phrases, seed=0)
    assert np.diag(weights.loc[list(VIEWS), list(VIEWS)]).min() > 0.6


def test_timbre_agrees_with_real_listeners(data):
    assert sounds.timbre_studies().mean().min() >= 0.74


@pytest.mark.slow
def test_the_blocks_of_timbre_have_equal_variance_on_simulated_notes():
    assert sounds.block_scales(60) == pytest.approx(descriptors.BLOCK_SCALES, rel=0.25)


@pytest.mark.parametrize("own_rate", [8000, 44_100])
def test_a_sound_read_in_pieces_has_no_seams(own_rate, tmp_path):
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, round(20.3 * own_rate) + 1)
    soundfile.write(tmp_path / "noise.wav", samples, own_rate, "DOUBLE")
    pieces = list(read_sound(tmp_path / "noise.wav", 16_000, 7))
    assert [len(piece) for piece in pieces[:-1]] == [112_000] * 2
    assert np.abs(np.concatenate(pieces) - resample_poly(samples, 16_000, own_rate)).max() < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("view", VIEWS)
def test_a_long_sound_takes_no_more_memory_than_a_short_one(view, tmp_path):
    peaks = []
    for seconds in (30, 240):
        path = write(tmp_path / f"{seconds}.wav", np.tile(note(440, 1.0), seconds))
        tracemalloc.start()
        poe.encode_audio(path, model=view)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 4e6  # Its samples alone would take 40 MB.


@pytest.mark.parametrize("view", VIEWS)
def test_a_click_or_a_sound_above_the_bands_has_a_vector(view, tmp_path):
    soundfile.write(tmp_path / "click.wav", [0.5, -0.5, 0.2], 44_100)
    soundfile.write(tmp_path / "whistle.wav", 0.5 * np.sin(np.arange(20_000) * 2.5), 44_100)
    assert np.linalg.norm(poe.encode_audio(tmp_path, model=view), axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(9000), "is silent"),
        (np.full(9000, 0.3), "is silent"),
        (np.resize([3e-5, 0, -3e-5], 9000), "is silent"),
        (np.zeros(0), "could not be read as a sound: it holds no samples"),
        (np.resize([0.5, np.nan], 9000), "could not be read as a sound: .* not finite"),
    ],
    ids=["zeros", "constant", "dither", "empty", "nan"],
)
def test_a_file_with_no_sound_in_it_is_named(samples, message, tmp_path):
    soundfile.write(tmp_path / "bad.wav", samples, RATE, "FLOAT")
    with pytest.raises(ValueError, match=f"bad.wav {message}.* Export it"):
        poe.encode_audio(tmp_path)


@pytest.mark.parametrize("ending", ["wav", "aiff", "flac", "ogg", "mp3"])
def test_a_damaged_file_is_named(ending, tmp_path):
    path = write(tmp_path / f"bad.{ending}", np.random.default_rng(0).normal(size=4 * RATE))
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], b"no sound"):
        path.write_bytes(content)
        with pytest.raises(
            ValueError, match=f"bad.{ending} could not be read as a sound: .* Export it again"
        ):
            poe.encode_audio(tmp_path)


def test_a_wav_file_that_was_written_to_a_pipe_is_whole(tmp_path):
    whole = write(tmp_path / "whole.wav", note(440, 0.3)).read_bytes()
    (tmp_path / "piped.wav").write_bytes(
        whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:]
    )
    assert pdist(poe.encode_audio(tmp_path)) == 0


def test_files_are_matched_to_items_and_others_are_named(tmp_path):
    write(tmp_path / "a.wav", note(440, 0.2))
    write(tmp_path / "b.aiff", note(220, 0.2))
    (tmp_path / "notes.pdf").write_text("no sound")
    with pytest.warns(poe.DataWarning, match="Not read.*notes.pdf"):
        assert poe.encode_audio(tmp_path, items=["audio/a.wav", "b"]).index.tolist() == [
            "audio/a.wav",
            "b",
        ]
    with pytest.raises(ValueError, match="Expected the path of a file, but got a ndarray"):
        poe.encode_audio({"a": np.ones(9)})


def test_without_its_extra_the_remedy_is_named(phrases, monkeypatch):
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(ImportError, match=r"pip install 'poe-embed\[audio\]'"):
        poe.encode_audio(phrases[0])


@pytest.mark.slow
def test_the_built_in_views_load_no_torch(phrases):
    script = (
        "import sys, poe; poe.encode_audio(sys.argv[1]); "
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, phrases[0] / "phrase00.wav"], check=True)


def test_whisper_gives_the_mean_of_the_frames_that_hold_the_sound(pretrained, tmp_path):
    import transformers

    name, samples = "openai/whisper-tiny", 0.2 * note(220, 1.0)[:16_000]
    soundfile.write(tmp_path / "note.wav", samples, 16_000, "FLOAT")
    inputs = transformers.AutoFeatureExtractor.from_pretrained(name)(
        samples, sampling_rate=16_000, return_tensors="pt"
    )
    frames = (
        transformers.WhisperModel.from_pretrained(name)
        .encoder(**inputs)
        .last_hidden_state[0]
        .detach()
        .numpy()
    )
    assert poe.encode_audio(tmp_path, model=name).to_numpy()[0] == pytest.approx(
        frames[:50].mean(0), abs=1e-3
    )


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize("family", ["Wav2Vec2", "Hubert", "WavLM", "AST", "Clap"])
def test_a_pretrained_model_gives_its_own_vector_whatever_the_batch(family, pretrained, tmp_path):
    import transformers

    tiny = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    if family == "Clap":
        audio = {
            "patch_embeds_hidden_size": 4,
            "hidden_size": 32,
            "depths": [1] * 4,
            "num_attention_heads": [1] * 4,
        }
        settings = {"text_config": tiny, "audio_config": audio, "projection_dim": 8}
        reader, seconds = transformers.ClapFeatureExtractor(truncation="rand_trunc"), 10
    elif family == "AST":
        settings, reader, seconds = tiny, transformers.ASTFeatureExtractor(), 10
    else:
        settings = tiny | {"conv_dim": [8] * 7}
        reader = transformers.Wav2Vec2FeatureExtractor()
        seconds = 20
    model = transformers.AutoModel.from_config(
        getattr(transformers, f"{family}Config")(**settings)
    ).eval()
    model.save_pretrained(tmp_path / "model")
    reader.save_pretrained(tmp_path / "model")

    def own(samples):
        inputs = reader(samples, sampling_rate=reader.sampling_rate, return_tensors="pt")
        output = model.get_audio_features(**inputs) if family == "Clap" else model(**inputs)
        return (
            (output.pooler_output if family in ("AST", "Clap") else output[0].mean(1))[0]
            .detach()
            .numpy()
        )

    window = np.resize(0.2 * note(220, 1.0), seconds * reader.sampling_rate)
    short = 0.2 * note(660, 1.0, slope=2)
    given = {"short": short, "long": np.concatenate([window, short]), "click": short[:20]}
    for name, samples in given.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, reader.sampling_rate, "FLOAT")
    vectors = poe.encode_audio(
        [tmp_path / f"{name}.wav" for name in given], model=tmp_path / "model"
    )
    assert vectors.loc["short"].to_numpy() == pytest.approx(own(short), abs=1e-3)
    expected = np.average([own(window), own(short)], axis=0, weights=[len(window), len(short)])
    assert vectors.loc["long"].to_numpy() == pytest.approx(expected, abs=1e-3)
    assert np.isfinite(vectors.loc["click"]).all()


def test_a_model_that_is_not_for_sounds_is_refused(pretrained, phrases):
    with pytest.raises(
        ValueError, match="how to pool a 'dinov2' is not known. Use 'timbre', 'pitch' or 'rhythm'"
    ):
        poe.encode_audio(phrases[0], model="facebook/dinov2-small")


@pytest.mark.slow
def test_from_a_folder_of_sounds_to_the_view_used_and_a_new_sounds_place(
    phrases, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(phrases[0], "sounds")
    (tmp_path / "new").mkdir()
    soundfile.write("new/again.flac", *soundfile.read("sounds/phrase05.wav"))
    answers = poe.datasets.simulate_answers(phrases[1]["rhythm"], 1000, noise=0.1, random_state=0)
    write_csv(answers.to_frame()[list("ijkl")] + ".wav", tmp_path / "answers.csv")
    views = [
        "--features",
        "sound=sounds",
        "--features",
        "pitch=sounds",
        "--features",
        "beat=sounds",
    ]
    summary = facts(
        "fit", "answers.csv", *views, "--encoder", "beat=rhythm", "--method", "mkpoe", "--no-report"
    )
    assert summary["kernel_weights"]["beat"] > 0.6
    assert [
        kernel.encoder["model"] for kernel in poe.load("out/model.poe").kernels.values()
    ] == list(VIEWS)
    nearest = facts("neighbors", "out", *(text.replace("=sounds", "=new") for text in views))[
        "neighbors"
    ][0]
    assert nearest["item"] == "again"
    assert nearest["neighbor"] == "phrase05.wav"


def decoded(address):
    return base64.b64decode(address.partition(",")[2])


def test_a_report_keeps_to_its_size_and_says_what_it_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(stimuli, "_CLIP_BYTES", 100_000)
    small = write(tmp_path / "0.wav", note(440, 0.2))
    for number in range(1, 12):
        write(tmp_path / f"{number}.wav", np.random.default_rng(0).normal(size=5 * RATE))
    addresses, remark = stimuli.read_clips(tmp_path, np.arange(12))
    assert 80_000 < sum(len(decoded(address)) for address in addresses.values()) <= 100_000
    assert decoded(addresses["0"]) == small.read_bytes()
    assert soundfile.info(io.BytesIO(decoded(addresses["1"]))).duration == pytest.approx(2, abs=0.1)
    assert (
        f"first 2 seconds. The page has room for only the first {len(addresses)} sounds" in remark
    )


def test_raters_get_an_aiff_file_as_wav_with_the_same_samples(tmp_path):
    path = write(tmp_path / "a.aiff", np.column_stack([note(440, 0.2), note(660, 0.2)]))
    address = stimuli.as_addresses(stimuli.read_items(tmp_path, np.array([]))[1])["a"]
    assert address.startswith("data:audio/wav;")
    assert np.array_equal(soundfile.read(io.BytesIO(decoded(address)))[0], soundfile.read(path)[0])
