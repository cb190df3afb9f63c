"""Answers in every layout, and as people save them."""

import bz2
import gzip
import io
import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import poe
from poe.io.tables.cells import write_csv
from tests.tables import rows_of, triplets

pytestmark = pytest.mark.filterwarnings("ignore:.*rows used; left out")
CLEAN = "anchor,closer,farther,count\nBjörk,NA,None,1.5\n007,311,Björk,2\nNA,007,311,1\n"


@pytest.mark.parametrize(
    "name", ["next", "salmon", "mlds_quadruples", "mlds_triads", "most_central"]
)
def test_each_export_equals_its_expected_file(data, name):
    expected = pd.read_csv(data / f"exports/{name}.expected.csv", dtype=str).to_numpy().tolist()
    assert rows_of(poe.read_comparisons(data / f"exports/{name}.csv")) == rows_of(expected)


@pytest.mark.parametrize("loser", ["b", "c"])
def test_a_winner_that_salmon_did_not_offer_beats_its_loser(read, loser):
    text = "head,left,right,winner,puid,loser\n" + "a,b,d,d,p,b\n" * 200 + f"a,b,c,d,p,{loser}\n"
    answers = read(text)
    assert "winner was not offered" in answers.reading
    assert rows_of(answers[-1]) == triplets(f"ad{loser}")


def test_real_rows_that_name_an_item_twice_are_counted(data):
    assert poe.read_comparisons(data / "aset400/answers.csv").left_out == {
        "naming an item twice": 54
    }
    music = poe.read_comparisons(data / "exports/music_triplets.mat")
    assert len(music) == 9090
    assert "assumed" in music.reading
    assert "0" not in music.items


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        'Study 4, "final\n\n' + CLEAN,
        CLEAN.replace("\n", "\n\n,,,\n   \n"),
        CLEAN.replace("anchor,closer", " Anchor ,CLOSER"),
        CLEAN.replace("Björk,2", unicodedata.normalize("NFD", "Björk,2")),
        CLEAN.replace("311,1", "311.0,1"),
        CLEAN.rstrip(),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content, no_warnings):
    answers = read(content)
    assert answers.to_frame().equals(read(CLEAN).to_frame())
    assert set(answers.items) == {
        "Björk",
        "NA",
        "None",
        "007",
        "311",
    }
    assert answers.weights.tolist() == [1.5, 2, 1]


FORMS = {
    "a.csv": lambda frame, path: write_csv(frame, path),
    "a.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "a.csv.xz": lambda frame, path: frame.to_csv(path, sep=";"),
    "a.csv.zip": lambda frame, path: frame.to_csv(path, index=False),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1, index=False),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
}
names = st.lists(
    st.text("abcé \"',;<$0", min_size=1, max_size=5).map(lambda text: f"x{text}x"),
    min_size=6,
    max_size=6,
    unique=True,
)


@given(names, st.integers(0, 999), st.sampled_from(list(FORMS)))
def test_shuffling_renaming_and_the_form_change_nothing(tmp_path_factory, names, seed, form):
    rng = np.random.default_rng(seed)
    rows = np.array(names)[[rng.choice(6, 3, replace=False) for _ in range(12)]]
    frame = (
        pd.DataFrame(rows, columns=["anchor", "closer", "farther"])
        .sample(frac=1, random_state=seed)
        .sample(frac=1, axis=1, random_state=seed)
    )
    FORMS[form](frame, path := tmp_path_factory.mktemp("form") / form)
    assert (
        rows_of(poe.read_comparisons(path))
        == rows_of(poe.read_comparisons(frame))
        == rows_of(rows[:, [0, 1, 0, 2]].tolist())
    )


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("head,winner,loser\na,b,c\n", {}, ["abc"]),
        ("ref,left,right,answer\na,b,c,c\nb,a,c,A\n", {}, ["acb", "bac"]),
        ("ref,left,right,answer\na,b,c,Right\nb,a,c,L\n", {}, ["acb", "bac"]),
        (
            "ref,left,right,answer\na,b,c,2\nb,a,c,1\n",
            {"coding": {1: "left", 2: "right"}},
            ["acb", "bac"],
        ),
        (
            "anchor_id,closer_id,farther_id,anchor_name,closer_name,farther_name\n1,2,3,a,b,c\n",
            {},
            ["abc"],
        ),
        ("image1\timage2\timage3\tchoice\tsubject_id\na\tx\tb\t2\ts\n", {}, ["abx", "bax"]),
        ("a b x\nb c a\n", {"kind": "odd-one-out"}, ["abx", "bax", "bca", "cba"]),
        ("a b c\nb c a\n", {}, ["abc", "bca"]),
        ("a b c\n", {"header": False}, ["abc"]),
        ("1 2 3\n", {"names": ["a", "b", "c"]}, ["abc"]),
        ("1 2 3\n", {"names": list("xabc"), "first_id": 0}, ["abc"]),
        (
            "1 S u1 a b c\n1 S u1 a b d\n",
            {"columns": ["trial", None, "rater", "anchor", "closer", "farther"]},
            ["abc", "abd"],
        ),
        (
            "WorkerId,Input.q,Input.one,Input.two,Answer.pick\nw,a,b,c,two\n",
            {
                "columns": {
                    "anchor": "Input.q",
                    "left": "Input.one",
                    "right": "Input.two",
                    "response": "Answer.pick",
                },
                "coding": {"one": "left", "two": "right"},
            },
            ["acb"],
        ),
    ],
)
def test_layouts(read, content, options, expected):
    assert rows_of(read(content, **options)) == triplets(*expected)


@pytest.mark.parametrize("header", ["anchor,closer,farther\n", ""])
@pytest.mark.parametrize("length", [1, 300_000])
def test_names_in_a_column_of_numbers_keep_their_spelling(read, header, length):
    answers = read(header + "7,1.1,1000\n" * length + "007,1.10,1e3\n1000,1e3,7\n", kind="triplet")
    assert set(answers.items) == {"7", "007", "1.1", "1.10", "1000", "1e3"}


def test_every_row_is_accounted_for(read):
    header = "ref,left,right,answer\n"
    answers = read(
        f"{header}a,b,c,b\na,b,c,Cannot tell\na,b,c,\na,b,c,NA\n,,,thanks\n{header}a,a,c,a\n\n"
    )
    assert answers.left_out == {
        "undecided": 1,
        "unanswered": 2,
        "not a trial": 2,
        "naming an item twice": 1,
    }
    assert "1 of 7 rows used" in answers.reading


def test_jspsych(read):
    trials = [
        {"stimulus": "Welcome", "choices": ["Start"], "response": 0},
        {"stimulus": "Do you agree?", "choices": ["Yes", "No"], "response": 0},
        {"stimulus": "a", "choices": ["<img src='b'>", "<img src='c'>"], "response": 1, "rt": 900},
        {"stimulus": "b", "choices": ["a", "c", "d"], "response": 0},
        {"stimulus": "c", "choices": ["a", "b"], "response": None},
        {"response": {"age": 30}},
    ]
    frame = pd.DataFrame(trials, dtype=object)
    as_csv = frame.assign(choices=frame.choices.map(json.dumps, na_action="ignore")).to_csv(
        index=False
    )
    for answers in (read(as_csv), read(json.dumps(trials), "data.json")):
        assert rows_of(answers) == triplets("acb", "bac", "bad")
        assert answers.left_out == {"not a trial": 3, "unanswered": 1}
        assert answers.trials[1] == answers.trials[2]


def test_arrays_and_compression(read, tmp_path):
    rows = np.array([[1, 2, 30], [2, 30, 1]])
    np.save(npy := io.BytesIO(), rows)
    scipy.io.savemat(mat := io.BytesIO(), {"T": rows.astype(float), "n": 3})
    for answers in (
        read(npy.getvalue(), "t.npy"),
        read(mat.getvalue(), "t.mat"),
        read(bz2.compress(b"1 2 30\n2 30 1"), "t.txt.bz2"),
    ):
        assert answers.items.tolist() == ["1", "2", "30"]
        assert len(answers) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("anchor,closer,farther\n", "no rows"),
        ("anchor,closer\na,b\n", "(?s)cannot tell.*anchor with closer and farther"),
        ("anchor,closer,rater\na,b,r\n", "(?s)cannot tell.*anchor with closer and farther"),
        ("anchor,closer,farther\na,b,c\na,,c\n", "row 3, column 'closer': an empty cell"),
        ("anchor,closer,farther\n1,2,3\n1,NaN,3\n", "row 3.*'NaN'"),
        ("anchor,closer,farther\na,#N/A,c\n", "#N/A"),
        ("anchor,closer,farther,weight\na,b,c,NaN\n", "row 2.*'NaN' is not a number"),
        ("anchor,closer,farther,count\na,b,c,-1\n", "negative"),
        ("anchor,closer,farther,margin\na,b,c,0\n", "not positive"),
        ('anchor,closer,farther,count\na,b,c,"1,200"\n', "decimals or thousands"),
        ("anchor,closer,farther\nEarth, Wind & Fire,b,c\n", "row 2 has more cells"),
        ("anchor,closer,farther\n" + "a,b,c\n" * 60 + "a,b,c,d\n", "row 62 has too many cells"),
        ('anchor,closer,farther\n"a,b,c\n', "never closed"),
        ("anchor,closer,farther,closer\na,b,c,d\n", "two columns"),
        ("anchor,closer,farther\na,a,c\n", "no usable.*twice"),
        (
            "ref,left,right,answer\na,b,c,0\nb,a,c,1\n",
            r"(?s)ambiguous.*'0': 'left', '1': 'right'.*'0': 'right', '1': 'left'",
        ),
        ("anchor,closer,farther,response\na,b,c,1\nb,a,c,-1\n", "ambiguous"),
        ("i,j,k,l,response\na,b,c,d,0\na,c,b,d,1\n", "'0': 'first', '1': 'second'"),
        ("p,q,r,y\na,b,c,1\nb,c,d,2\n", "(?s)cannot tell.*p: 'a', 'b'.*y: '1', '2'"),
        ("5 6 7 1\n6 7 8 2\n", "(?s)cannot tell.*4: '1', '2'"),
        ("ref,left,right,answer\na,b,c,b\na,b,c,z\n", "row 3.*'z' is neither"),
        ("resp,S1,S2,S3\n2,1,2,3\n", "'2' is not among the codes"),
        ("0,1,2\n5,6,7\n6,7,8\n", "header=False"),
        ("one,two,three\na,b,c\nb,c,a\n", "not a known layout"),
        ("".join(f"{n} {n + 1} {n % 2}\n" for n in range(30)), "not a known layout"),
        (
            'stimulus,choices,response\na,"[""f"",""j""]",0\nb,"[""f"",""j""]",1\n',
            "keys or buttons",
        ),
        (b"\x89PNG\0\0", "not text"),
    ],
)
def test_what_cannot_be_known_gets_a_message(read, content, cause):
    with pytest.raises(ValueError, match=cause) as error:
        read(content)
    assert "answers.csv" in str(error.value)


@pytest.mark.parametrize(
    "name", ["a.xlsx", "a.mat", "a.npy", "a.csv.gz", "a.zip", "a.jsonl", "a.xls"]
)
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(ValueError, match=name):
        read(gzip.compress(CLEAN.encode())[:20], name)


def test_ids_that_could_start_at_0_or_1_are_not_guessed(read):
    with pytest.raises(ValueError, match="first_id"):
        read("1 2 3\n", names=list("abcd"))


def test_names_that_look_like_formulas_stay_text_and_come_back(read):
    names = ["=1+1", "'=x", "-5", "@home", "+a", "'plain"]
    text = write_csv(poe.Comparisons.from_triplets([names[:3], names[3:]]).to_frame())
    assert "'=1+1" in text
    assert ",-5" in text
    assert set(read(text).items) == set(names)
