"""A sound is read whole or refused, whatever its header says of its length."""

import base64
import hashlib
import io
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import poe
from poe.io.features import stimuli
from poe.io.features.sound_lengths import DamagedSoundError, whole_parts
from poe.io.features.sounds import read_sound, seconds_of

soundfile = pytest.importorskip("soundfile")
RATE = 16_000
SECONDS = 3
ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")


def sound(rate=RATE, channels=1, seconds=SECONDS):
    """Noise and then a tone, so that an MP3's first frames are its largest."""
    samples = 0.3 * np.sin(2 * np.pi * 440 * np.arange(seconds * rate) / rate)
    samples[: rate // 4] = np.random.default_rng(0).uniform(-0.5, 0.5, rate // 4)
    return np.tile(samples[:, None], channels)


def written(kind, subtype=None, rate=RATE, **shape):
    file = io.BytesIO()
    soundfile.write(file, sound(rate, **shape), rate, subtype, format=kind)
    return file.getvalue()


def without_length(mp3):
    """Without its first frame, which holds the length."""
    return mp3[mp3.index(mp3[:2], mp3.index(b"Xing") + 156) :]


def id3(body):
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


def patched(content, start, patch):
    return content[:start] + patch + content[start + len(patch) :]


def wav_stating(size):
    return patched(written("WAV"), 40, size.to_bytes(4, "little"))


def wav_around(mp3):
    def chunk(name, body):
        return name + len(body).to_bytes(4, "little") + body

    layout = bytes.fromhex(
        "5500 0100 803e0000 a00f0000 0100 0000 0c00 0100 02000000 9000 0100 7105"
    )
    return chunk(b"RIFF", b"WAVE" + chunk(b"fmt ", layout) + chunk(b"data", mp3))


MP3 = written("MP3")
BARE = without_length(MP3)
FLAC = written("FLAC")
# By name, a file and how many times it holds the sound.
WHOLE = {
    "tagged.mp3": (id3(MP3) + BARE + ID3V1, 1),  # The tag holds what looks like frames.
    "ripped.mp3": (b"\1" * 1400 + BARE, 1),
    "joined.mp3": (MP3 + ID3V1 + id3(b"cover" * 900) + MP3, 2),
    "appended.mp3": (MP3 + BARE, 2),
    "mp3 inside.wav": (wav_around(BARE), 1),
    "piped.wav": (wav_stating(0), 1),
    "labelled.wav": (written("WAV") + b"LIST" + (4000).to_bytes(4, "little") + b"x" * 4000, 1),
    "padded.wav": (written("WAV") + bytes(4000), 1),
    "piped.flac": (patched(FLAC, 22, bytes(4)), 1),
    "tagged.flac": (id3(b"title") + FLAC + ID3V1, 1),
    "joined.flac": (FLAC + FLAC, 2),
    "chained.ogg": (written("OGG") + written("OGG"), 2),
    "chained.opus": (written("OGG", "OPUS") + written("OGG", "OPUS"), 2),
}
REFUSED = {
    "most.mp3": (MP3[: len(MP3) * 19 // 20], "cut short"),
    "gap.mp3": (patched(BARE, 2000, bytes(2000)), "damaged"),
    "two rates.mp3": (BARE + written("MP3", rate=44_100), "rate or its number of channels"),
    "two rates.flac": (FLAC + written("FLAC", rate=8000), "rate or its number of channels"),
    "half.flac": (patched(FLAC, 22, (2 * SECONDS * RATE).to_bytes(4, "big")), "cut short"),
    "half.wav": (written("RF64")[:50_000], "cut short"),
    "unfinished.wav": (wav_stating(2 * RATE), "more than its header says"),
    "empty.mp3": (b"", "damaged, or no sound"),
}


def saved(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100])
@pytest.mark.parametrize("channels", [1, 2])
def test_an_mp3_without_a_length_has_the_samples_of_one_with_it(rate, channels, tmp_path):
    mp3 = written("MP3", rate=rate, channels=channels, seconds=11 if rate == 8000 else 2)
    expected = soundfile.read(io.BytesIO(mp3), always_2d=True)[0].mean(axis=1)
    samples = next(read_sound(saved(tmp_path / "bare.mp3", without_length(mp3)), rate, 60))
    delay = 576  # The encoder's, which only the header tells of.
    assert samples[delay : delay + len(expected)] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", WHOLE)
def test_a_streamed_tagged_or_joined_file_is_read_whole(name, tmp_path):
    content, n_times = WHOLE[name]
    path = saved(tmp_path / name, content)
    assert stimuli.check_sounds([path]) == pytest.approx([n_times * SECONDS], rel=0.04)


@pytest.mark.parametrize("name", ["ripped.mp3", "joined.mp3", "piped.wav", "chained.ogg"])
def test_a_page_gets_a_file_that_states_its_whole_length(name, tmp_path):
    content, n_times = WHOLE[name]
    address = stimuli.as_addresses({"a": saved(tmp_path / name, content)})["a"]
    header = soundfile.info(io.BytesIO(base64.b64decode(address.partition(",")[2])))
    assert header.duration == pytest.approx(n_times * SECONDS, rel=0.04)


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_whole_is_refused(name, tmp_path):
    content, cause = REFUSED[name]
    with pytest.raises(ValueError, match=f"{name} could not be read as a sound: .*{cause}"):
        seconds_of(saved(tmp_path / name, content))


def test_recordings_in_a_row_give_the_samples_of_one_long_recording(tmp_path):
    part = written("FLAC", seconds=7)
    soundfile.write(tmp_path / "one.wav", np.tile(soundfile.read(io.BytesIO(part))[0], 3), RATE)
    joined = next(read_sound(saved(tmp_path / "three.flac", part * 3), 24_000, 60))
    assert np.array_equal(joined, next(read_sound(tmp_path / "one.wav", 24_000, 60)))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.sampled_from([MP3, BARE, FLAC, written("AIFF"), WHOLE["mp3 inside.wav"][0]]),
    st.integers(0, 80),
    st.binary(max_size=4),
    st.integers(0, 3000),
)
def test_a_mangled_header_gives_parts_or_a_cause(content, start, patch, length):
    try:
        parts = whole_parts(patched(content, start, patch)[:length])
    except DamagedSoundError:
        parts = []
    assert sum(map(len, parts)) <= length + 1440  # At most one frame is added.


def test_a_vector_that_was_cached_from_a_short_reading_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CACHE", str(tmp_path))
    path = saved(tmp_path / "bare.mp3", BARE)
    key = hashlib.sha256(b"0.3 audio pitch numpy " + hashlib.sha256(BARE).digest()).digest()
    with closing(sqlite3.connect(tmp_path / "vectors.sqlite")) as database, database:
        database.execute("create table vectors (key blob primary key, vector blob)")
        database.execute("insert into vectors values (?, ?)", [key, bytes(48)])
    assert poe.encode_audio(path, model="pitch").loc["bare"].idxmax() == 9  # The tone is an A.
