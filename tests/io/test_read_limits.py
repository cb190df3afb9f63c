"""No file hangs a reader, exhausts memory, or raises anything but a ValueError."""

import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import rdata
import scipy.io

import poe
from poe.io.features.properties import read_groups, read_levels, read_properties
from poe.io.tables import sources
from tests.tables import study, workbook

TEXTS = [
    study(25)
    .set_axis(["anchor", "closer", "farther"], axis=1)
    .assign(count=2, trial=range(25), rater="x")
    .to_csv(),
    "ref,left,right,answer,rt,expected\na,b,c,b,1.5,\nb,a,c,tie,2,\nc,c,a,left,3,c\n",
    'stimulus,choices,response\na,"[""b"",""c""]",0\n<p>b</p>,"[""a"",""c"",""d""]",2\n',
    "resp S1 S2 S3 S4\n1 1 2 3 4\n0 2 3 4 5\n",
    "anchor,option1,option2,option3,purpose,response\na,b,c,d,random,b;c\nb,a,c,d,check,a\n",
    ",a,b,c\na,0,1,3\nb,1,0,2\nc,3,2,0\n",
    "item,feature,count\na,x,1\nb,y,2\n",
    "item;level\na;1,5\nb;2\n",
    study(25).assign(y=[0, 1, 1, 0, 1] * 5).to_csv(index=False, header=False),
    "1,2,7\n1,3,4\n2,3,1\n",
]
PIECES = [
    *',;\t "\n\r[]<>*-0',
    "",
    "NA",
    "1e999",
    "1e40",
    "-1",
    "#N/A",
    "\ufeff",
    "²",
    "9" * 30,
    "item",
    "response",
    ",,,,",
]
READERS = [
    poe.read_comparisons,
    poe.read_features,
    read_groups,
    read_levels,
    read_properties,
    *(
        lambda path, kind=kind: poe.read_comparisons(path, kind=kind)
        for kind in ("ranking", "k-of-n", "odd-one-out", "similarity", "dissimilarity-matrix")
    ),
]


def survives(path, readers):
    """How many of the readers gave a result. The others raised a ValueError."""
    results = 0
    for reader in readers:
        try:
            results += reader(path) is not None
        except ValueError as error:
            assert path.name in str(error), path.read_bytes()[:500]
    return results


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.parametrize("seed", range(len(TEXTS)))
@pytest.mark.slow
def test_damaged_text_gives_a_result_or_names_the_file(tmp_path, seed, rounds=25):
    rng, results = np.random.default_rng(seed), 0
    for _ in range(rounds):
        text = TEXTS[seed % len(TEXTS)]
        for _ in range(rng.integers(1, 5)):
            place = rng.integers(min(len(text), 150) + 1)
            text = (
                text[:place]
                + rng.choice(PIECES)
                + text[place + rng.choice([0, 1, 3, 999], p=[0.4, 0.4, 0.15, 0.05]) :]
            )
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        results += survives(tmp_path / "a.csv", READERS)
    assert results


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ending", ["xlsx", "npy", "mat", "rds", "json", "zip", "csv.gz"])
def test_damaged_bytes_give_a_result_or_name_the_file(tmp_path, ending, rounds=40):
    path, rng, table = (
        tmp_path / f"a.{ending}",
        np.random.default_rng(0),
        pd.read_csv(io.StringIO(TEXTS[0])),
    )
    writers = {
        "xlsx": lambda: path.write_bytes(workbook([("ann", *"abc")])),
        "npy": lambda: np.save(path, study()),
        "mat": lambda: scipy.io.savemat(path, {"T": study().to_numpy()}, do_compression=True),
        "rds": lambda: rdata.write_rds(path, table.iloc[:, 1:4].astype(float), compression=None),
        "json": lambda: table.to_json(path, orient="records"),
    }
    writers.get(ending, lambda: table.to_csv(path))()
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    assert survives(path, READERS[:1])
    for _ in range(rounds):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        survives(path, READERS[:2])


def test_what_unpacks_past_the_limit_is_refused_and_what_is_not_read_is_not_unpacked(
    read, monkeypatch
):
    monkeypatch.setattr(sources.require_small, "__defaults__", (10_000,))
    with pytest.raises(poe.TooLargeError, match="a.csv.gz unpacks"):
        read(gzip.compress(b"a,b,c\n" * 2000), "a.csv.gz")
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "anchor,closer,farther\na,b,c\n")
        archive.writestr("film.mp4", bytes(100_000))
    assert len(read(file.getvalue(), "a.zip")) == 1
    locked = bytearray(file.getvalue())
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(ValueError, match="encrypted"):
        read(bytes(locked), "a.zip")


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("1," * 60_000 + "1\n1,2\n", "a.csv", "limit is 50,000"),
        ("anchor,closer,farther\n" + "a" * 16_000_000, "a.csv", "line of over"),
        ("[" * 5000 + "]" * 5000, "a.json", "levels deep"),
        (json.dumps([{"anchor": json.loads("[" * 200 + "]" * 200)}]), "a.json", "100 levels"),
        ("anchor,closer,farther,weight\na,b,c,1e40\n", "a.csv", "row 2.*1e\\+?40"),
    ],
    ids=["columns", "line", "nesting", "nested cell", "weight"],
)
def test_input_past_a_limit_is_refused(read, content, name, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, name)


def test_unused_columns_of_a_spreadsheet_do_not_count(read):
    assert (
        len(read("".join(row + "," * 100_000 + "\n" for row in ("anchor,closer,farther", "a,b,c"))))
        == 1
    )
