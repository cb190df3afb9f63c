"""Grey pictures of more than 8 bits, which do not say what their white is."""

import numpy as np
import pytest
from PIL import Image

import poe
from poe.io.features.images import read_thumbnails, upright, value_ranges
from tests.commands import facts, run

RAMP = np.linspace(0, 1, 64 * 64).reshape(64, 64)


def write(folder, **pictures):
    folder.mkdir(exist_ok=True)
    for name, values in pictures.items():
        Image.fromarray(values).save(folder / f"{name}.tif")
    return folder


@pytest.mark.parametrize(
    ("black", "white", "dtype", "guess"),
    [
        (0, 1.02, np.float32, None),
        (0, 255, np.float32, None),
        (0, 65535, np.uint16, None),
        (0, 4095, np.uint16, "4,095 for white"),
        (0, 1023, np.uint16, "1,023 for white"),
        (0, 255, np.uint16, "255 for white"),
        (0, 6, np.float32, "6 for white"),
        (-1, 1, np.float32, "-1 was taken for black"),
        (0, 2**24, np.int32, "16,777,216 for white"),
    ],
)
def test_a_deep_picture_runs_from_black_to_white(black, white, dtype, guess, tmp_path, recwarn):
    path = write(tmp_path, deep=(black + (white - black) * RAMP).astype(dtype)) / "deep.tif"
    shades = np.asarray(upright(path, value_ranges([path])))[..., 0]
    assert shades == pytest.approx(255 * RAMP, abs=6)
    assert [guess in str(each.message) for each in recwarn] == [True] * bool(guess)


def test_a_dark_picture_stays_dark_among_bright_ones(tmp_path, no_warnings):
    write(
        tmp_path,
        bright=np.uint16(65535 * RAMP),
        dark=np.uint16(4000 * RAMP),
        fractions=np.float32(RAMP),
    )
    thumbnails = read_thumbnails(tmp_path, np.array(["bright", "dark", "fractions"]))
    assert [picture.getextrema()[0][1] for picture in thumbnails.values()] == [255, 16, 255]


def test_pictures_of_two_ranges_are_refused_unless_one_is_stated(shades, tmp_path):
    folder = write(tmp_path / "mixed", bytes=np.float32(255 * RAMP), fractions=np.float32(RAMP))
    with pytest.raises(ValueError, match="fractions.tif .* would be black .* a value_range"):
        poe.encode_images(folder, model=shades)
    assert poe.encode_images(folder, model=shades, value_range=(0, 255))[1].tolist() == [255, 1]


@pytest.mark.parametrize("stated", [4095, (5, 5), (0, np.inf), "ab", {"deep": (0, 1)}])
def test_a_range_that_is_none_is_refused(stated):
    with pytest.raises(ValueError, match="value_range must be the values of black and white"):
        poe.encode_images({"a": Image.new("L", (2, 2))}, value_range=stated)


@pytest.fixture
def shades(monkeypatch, tmp_path):
    """In place of a network, a picture's mean and greatest shade. It gives that model's folder."""
    pytest.importorskip("huggingface_hub")

    class Shades:
        def __call__(self, inputs):
            pictures = [np.asarray(upright(*picture))[..., 0] for picture in inputs]
            return np.float32([[picture.mean(), picture.max()] for picture in pictures])

        def are_too_long(self, inputs):
            return [False] * len(inputs)

    monkeypatch.setattr("poe.io.features.encoders._Pretrained.open", lambda self: Shades())
    monkeypatch.setenv("POE_CACHE", str(tmp_path / "cache"))
    return write(tmp_path / "model")


def test_a_stated_range_is_believed_and_is_cached_apart(shades, tmp_path, no_warnings):
    folder = write(tmp_path / "pictures", a=np.uint16(4095 * RAMP))
    for white, brightest in [(4095, 255), (16383, 64), (65535, 16)]:
        vectors = poe.encode_images(folder, model=shades, value_range=(0, white))
        assert vectors.loc["a", 1] == brightest
    with pytest.raises(ValueError, match="a.tif has values from 0 to 4,095, but value_range runs"):
        poe.encode_images(folder, model=shades, value_range=(0, 1023))


def test_new_pictures_are_read_by_the_range_of_the_fit(shades, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = {f"p{white}": np.uint16(white * RAMP) for white in range(4000, 64_000, 10_000)}
    vectors = poe.encode_images(write(tmp_path / "old", **pictures), model=shades)
    answers = poe.datasets.simulate_answers(vectors, 40, random_state=0)
    model = poe.MKPOE({"looks": poe.Kernel(vectors, "linear")}, beta=1.0).fit(answers)
    model.save("model.poe")
    expected = model.transform({"looks": vectors.loc[["p4000"]]})
    write(tmp_path / "new", again=pictures["p4000"])

    placed = facts("transform", "model.poe", "--features", "looks=new")["coordinates"]
    assert np.array(placed) == pytest.approx(np.asarray(expected), abs=1e-4)
    with pytest.warns(poe.DataWarning, match="4,095 for white"):
        alone = poe.encode_images("new", model=shades)
    with pytest.raises(ValueError, match=r"value_range=\{'integer': \[0.0, 65535.0\]\}\)"):
        model.transform({"looks": alone})
    alike = poe.encode_images("new", model=shades, value_range={"integer": [0.0, 65535.0]})
    assert np.allclose(model.transform({"looks": alike}), expected)

    write(tmp_path / "new", beyond=np.int32(2**20 * RAMP))
    refusal = run("transform", "model.poe", "--features", "looks=new", status=2).stderr
    assert "the pictures of the fit ran from 0 to 65,535" in " ".join(refusal.split())
