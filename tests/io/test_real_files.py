"""Real tools' files: the right reading, advice that leads to it, or a refusal with its cause."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata
import scipy.io
from scipy import sparse

import poe
from poe.cli.advice import in_flags
from tests.commands import facts
from tests.tables import rows_of, study, suggested, triplets, workbook

pytestmark = pytest.mark.filterwarnings("ignore:.*rows used; left out")
SIDES = {"anchor": "middle", "left": "image1", "right": "image2", "response": "resp.key"}
CASES = {
    "abc_eval.csv": {
        "columns": dict(zip(SIDES, ["A", "B", "C", "eval"])),
        "coding": {1: "left", 0: "right"},
    },
    "differs_more.csv": {"differs_more": True},
    "dissimilarity_matrix.txt": {"kind": "dissimilarity-matrix"},
    "pair_ratings.csv": {"kind": "similarity"},
    "psychopy_space.csv": {"columns": dict(zip(SIDES, ["s2", "s1", "s3", "key.keys"]))},
    "ranking_clicks.csv": {"kind": "ranking"},
    "swapped_sides.csv": {
        "columns": SIDES,
        "coding": {"green": "left", "red": "right"},
        "swap": {"is_left": 2},
        "where_not": {"block_number": 0},
    },
    **{
        name: {}
        for name in [
            "meadows_choice.csv",
            "mlds_response_quads.csv",
            "next_dump.json",
            "quadruples.rda",
        ]
    },
    **{
        name: {}
        for name in ["trial_counter.csv", "growing_exports", "jspsych_arrow_keys.csv", "r_dist.rds"]
    },
    **{name: {} for name in ["rdm_vector.mat", "several_negatives.jsonl"]},
    **{
        f"misread/{name}.csv": {}
        for name in ["ids_beside_names", "joined_negatives", "pandas_titles"]
    },
    "misread/empty_first_note.csv": {
        "header": False,
        "columns": [None, "anchor", "closer", "farther"],
    },
    "confusion_matrix.csv": {"kind": "similarity-matrix"},
    "sparse_distances.mat": {"kind": "dissimilarity-matrix"},
    "rating_minus_one.csv": {"kind": "similarity", "coding": {-1: "unanswered"}},
    "rater_twice.csv": {"columns": {"rater": "subjectID"}},
}


@pytest.fixture
def cases(data):
    if not (data.parent / "cases").is_dir():
        pytest.skip("The small cases are not here.")
    return data.parent / "cases"


def expected_of(path):
    return rows_of(pd.read_csv(path.with_suffix(".expected.csv"), dtype=str).to_numpy().tolist())


@pytest.mark.parametrize("name", CASES)
def test_each_case_gives_its_expected_rows(cases, name):
    assert rows_of(poe.read_comparisons(cases / name, **CASES[name])) == expected_of(cases / name)


@pytest.mark.parametrize(
    "name", ["confusion_matrix", "pandas_index", "ranking_clicks", "rating_before_rt"]
)
def test_one_of_the_suggestions_is_the_right_reading(cases, name):
    path = cases / f"{name}.csv"
    assert expected_of(path) in [
        rows_of(poe.read_comparisons(path, **options)) for options in suggested(path)
    ]


@pytest.mark.parametrize(
    "name",
    [
        "abc_eval.csv",
        "odd_position_rater.tsv",
        "psychopy_space.csv",
        "vote_columns.csv",
        "votes_odd_one_out.csv",
        "rater_per_line.txt",
        "rater_in_each_column.csv",
        "odd_one_out_swapped.csv",
        "triad_in_one_cell.csv",
        "label_studio.json",
        "rating_minus_one.csv",
    ],
)
def test_nothing_is_suggested_where_no_reading_can_be_told_to_be_right(cases, name):
    assert not suggested(cases / name)


def test_the_manuals_recipes_give_the_right_rows(cases, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text(encoding="utf-8")
    recipes = re.findall(r'(?s)```py\n(.*?"(\w+\.(?:csv|json))".*?)```', manual)
    monkeypatch.chdir(cases)
    for code, name in recipes:
        exec(code, scope := {"pd": pd, "poe": poe, "json": json})
        answers = scope["answers"]
        assert rows_of(
            np.asarray(answers).astype(str).repeat(answers.weights.astype(int), axis=0)
        ) == expected_of(cases / name)
    assert len(recipes) == 5


@pytest.mark.parametrize("header", [True, False])
def test_a_counter_a_time_or_a_rater_is_never_suggested_as_an_item(tmp_path, header):
    rng, table = np.random.default_rng(1), study(200)
    table = table.assign(who=np.arange(200) // 25 + 1, took=rng.integers(300, 900, 200))
    table["y"] = 1 * (abs(table.p - table.q) + rng.normal(size=200) < abs(table.p - table.r))
    table.insert(0, "n", np.arange(200) % 25 + 1)
    table.to_csv(tmp_path / "a.csv", index=False, header=header)
    ways = suggested(tmp_path / "a.csv")
    for options in ways:
        shown = np.asarray(poe.read_comparisons(tmp_path / "a.csv", **options)).astype(int)
        assert np.array_equal(np.sort(shown[:, [0, 1, 3]]), np.sort(table[list("pqr")]))
    assert ways


def test_a_counter_never_joins_different_questions(tmp_path):
    table = (
        study()
        .set_axis(["anchor", "closer", "farther"], axis=1)
        .assign(trial_index=np.arange(60) % 10)
    )
    assert poe.read_comparisons(table).questions.n_acts == 60
    for session in range(2):
        table[10 * session :][:10].assign(rater="ann").to_csv(
            tmp_path / f"{session}.csv", index=False
        )
    assert poe.read_comparisons(tmp_path).questions.n_acts == 20
    whole = poe.Comparisons.from_odd_one_out(study()).to_frame().sample(frac=1, random_state=0)
    assert poe.read_comparisons(whole).n_questions == 60


@pytest.mark.parametrize(
    ("content", "name", "options", "expected"),
    [
        (
            'stimulus,button_pressed,choices,response\na,1,"b,c",\nb,0,"a,c",\nhow,,,50\n',
            "a.csv",
            {},
            ["acb", "bac"],
        ),
        ("""stimulus,response,choices\n<p>a</p>,1,"['b', '<b>c</b>']"\n""", "a.csv", {}, ["acb"]),
        (
            '{"trials": [{"stimulus": "a", "choices": ["b", "c"], "response": 0}]}',
            "a.json",
            {},
            ["abc"],
        ),
        (
            "center_id,target_center,target_left,target_right,target_winner\n0,a,b,c,c\n",
            "a.csv",
            {},
            ["acb"],
        ),
        ("Trial Response s1 s2 s3 i1 i2 i3 invord\n0 1 5 7 9 1 2 3 0\n", "a.csv", {}, ["759"]),
        ('"resp" "S1" "S2" "S3"\n"1" TRUE 1 2 3\n"2" FALSE 2 3 4\n', "a.txt", {}, ["213", "342"]),
        ("image_1,image_2,image_3,choice\na,x,b,x\n", "a.csv", {}, ["abx", "bax"]),
        (
            "ref,stim1,stim2,stim3,clicks\na,b,c,d,d;b\nb,a,c,,c\n",
            "a.csv",
            {"kind": "ranking"},
            ["adb", "adc", "abc", "bca"],
        ),
        (
            "a b c d\nb a d c\n",
            "a.txt",
            {"kind": "ranking"},
            ["abc", "abd", "acd", "bad", "bac", "bdc"],
        ),
        (
            'q,x,y,z,picked\na,b,c,d,"[3, 1]"\n',
            "a.csv",
            {
                "kind": "k-of-n",
                "columns": {"anchor": "q", "choices": "x+y+z", "response": "picked"},
                "coding": {1: "choice1", 2: "choice2", 3: "choice3"},
            },
            ["abc", "adc"],
        ),
        (
            "ref,left,right,answer,block\na,b,c,left,1\nb,a,c,left,2.0\n",
            "a.csv",
            {"where": {"Block": [2, 3]}},
            ["bac"],
        ),
    ],
)
def test_each_tools_way_of_writing(read, content, name, options, expected):
    assert rows_of(read(content, name, **options)) == triplets(*expected)


def test_nexts_download_and_pictures_with_spaces(read):
    labels = zip(["center", "left", "right"], "abc")
    targets = [
        {"target_id": n, "label": label, "primary_description": name}
        for n, (label, name) in enumerate(labels)
    ]
    asked = [{"target_indices": targets, "target_winner": 2}, {"target_indices": targets}]
    answers = read(json.dumps({"participant_responses": {"u": asked}}, indent=1), "a.json")
    assert rows_of(answers) == triplets("acb")
    assert answers.left_out == {"unanswered": 1}
    trial = {
        "stimulus": '<p>Which?</p><img src="a 1.png">',
        "choices": ["<img src='a 2.png'>", "b"],
        "response": 0,
    }
    assert (
        "It starts: a 1.png is more like a 2.png than b."
        in read(json.dumps([trial]), "a.json").reading
    )


@pytest.mark.parametrize(
    "write", [rdata.write_rds, lambda path, frame: rdata.write_rda(path, {"kk": frame, "n": 3})]
)
def test_rs_own_files(tmp_path, write):
    path = tmp_path / ("a.rds" if write is rdata.write_rds else "a.rda")
    write(
        path,
        pd.DataFrame({"resp": [1.0, 0.0], "S1": [1.0, 2.0], "S2": [2.0, 3.0], "S3": [4.0, 4.0]}),
    )
    assert rows_of(poe.read_comparisons(path)) == triplets("214", "342")


def test_filters_swaps_and_reversal_on_the_command_line(tmp_path):
    table = (
        study()
        .set_axis(["anchor", "left", "right"], axis=1)
        .assign(response="left", flip=np.arange(60) % 2)
    )
    table.assign(phase=["practice"] * 10 + ["main"] * 50).to_csv(tmp_path / "a.csv", index=False)
    table[:5].assign(phase="practice").to_csv(tmp_path / "b.csv", index=False)
    found = facts(
        "check", tmp_path, "--where", "phase!=Practice", "--swap", "flip=1", "--differs-more"
    )
    anchor, left, right = table.iloc[10, :3]
    assert found["left_out"] == {"filtered out": 15}
    assert "swapped in 25 rows" in found["reading"]
    assert f"It starts: {anchor} is more like {right} than {left}." in found["reading"]
    with pytest.raises(ValueError, match=r"no row has 'pratice'.*'main', 'practice'"):
        poe.read_comparisons(tmp_path, where_not={"phase": "pratice"})


def test_rejected_work_unreadable_times_and_encodings_are_named(read):
    text = (
        "anchor,closer,farther,rt,AssignmentStatus\n猫,犬,車,1:02,Approved\n犬,猫,車,2,Rejected\n"
    )
    answers = read(text.encode("shift_jis"), encoding="shift_jis")
    assert "1 time such as '1:02'" in answers.reading
    assert answers.left_out == {"rejected on Mechanical Turk": 1}
    assert rows_of(answers) == triplets("猫犬車")
    assert "windows-1252" in read("anchor,closer,farther\né,b,c\n".encode("cp1252")).reading
    assert "text" not in read("anchor,closer,farther\né,b,c\n").reading


def test_what_spreadsheets_do(read):
    rows = [("ann", *"abc"), (None, *"bac")]
    assert (
        read(workbook(rows, lambda sheet: sheet.merge_cells("A2:A3")), "a.xlsx").raters.tolist()
        == ["ann"] * 2
    )
    assert (
        len(read(workbook(rows, lambda sheet: sheet.cell(1_048_576, 16_384, "x")), "a.xlsx")) == 2
    )
    for cell, cause in {"#N/A": "#N/A", "=B2": "never calculated"}.items():
        with pytest.raises(ValueError, match=f"row 4.*{cause}"):
            read(workbook([*rows, ("ann", cell, cell, cell)]), "a.xlsx")
    dated = read(workbook([("ann", "a", "b", pd.Timestamp("2020-03-01"))]), "a.xlsx")
    assert "may have made the date" in dated.reading


def test_feature_files_with_remarks_odd_spaces_or_a_sparse_matrix(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "item,size,remarks\nred\xa0apple,1,fresh\npear,2,\n", encoding="utf-8"
    )
    with pytest.warns(poe.DataWarning, match="'remarks'"):
        assert poe.read_features(path).to_dict() == {"size": {"red apple": 1, "pear": 2}}
    path.write_text("item\nred apple\ngreen pear\n")
    with pytest.raises(ValueError, match="no features"):
        poe.read_features(path)
    scipy.io.savemat(tmp_path / "a.mat", {"X": sparse.eye(3, format="csc")})
    assert np.array_equal(poe.read_features(tmp_path / "a.mat", names=list("abc")), np.eye(3))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            "rt,stimulus,response,trial_type,time_elapsed\n"
            + "".join(f"{n},s{n % 7},{n % 2},t,{9 * n}\n" for n in range(30)),
            "must save",
        ),
        (
            "".join(f"{a},{b},{7 - abs(a - b)}\n" for a in range(1, 8) for b in range(a + 1, 8)),
            "kind='similarity'",
        ),
        (
            "0,1,2,1,0,3,1,0,4,2,0,1\n2,1,0,0,1,3,4,1,0,1,2,3\n1,0,2,0,2,4,3,1,0,2,1,4\n" * 4,
            "reshape",
        ),
    ],
    ids=["jsPsych", "ratings", "a rater on each line"],
)
def test_a_file_that_cannot_be_read_as_it_is_says_what_to_do(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def sided(header, response=lambda side: side):
    """Sixty true answers about a line. The columns are anchor, right, left and response."""
    rng, lines = np.random.default_rng(0), [header]
    for _ in range(60):
        anchor, right, left = rng.choice([0, 1, 4, 9, 15, 22, 32, 34], 3, replace=False)
        side = "left" if abs(left - anchor) < abs(right - anchor) else "right"
        lines.append(f"s{anchor},s{right},s{left},{response(side)}")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "header",
    ["ref,rightImage,leftImage,key", "sample,comp_R,comp_L,key", "Referenz,rechts,links,Antwort"],
)
def test_advice_takes_the_sides_from_the_titles_and_not_from_their_order(read, header):
    anchor, right, left, response = header.split(",")
    with pytest.raises(ValueError, match="not a known layout") as refusal:
        read(sided(header))
    assert re.findall(r"--columns (\S+)", in_flags(str(refusal.value), "fit")) == [
        f"anchor={anchor},left={left},right={right},response={response}"
    ]
    columns = {"anchor": anchor, "left": right, "right": left, "response": response}
    assert "names contradict" in read(sided(header), columns=columns).reading


def test_a_title_that_is_also_a_response_is_still_a_title(read):
    roles = "'anchor': 'X', 'left': 'B', 'right': 'A', 'response': 'resp'"
    with pytest.raises(ValueError, match=f"fits it:\n.*{roles}"):
        read(sided("X,B,A,resp", {"left": "A", "right": "B"}.get))


def lines_of(header, line):
    return (
        header
        + "\n"
        + "".join(line(n, f"s{n % 7},s{(n + 1) % 7},s{(n + 3) % 7}") + "\n" for n in range(60))
    )


def test_an_empty_title_ignores_a_column_and_a_reordered_header_is_refused(read):
    content = lines_of("anchor,closer,farther,count", lambda n, row: f"{row},{n + 1}")
    assert read(content, columns={"weight": ""}).n_questions == 60
    with pytest.raises(ValueError, match="row 62.*second header"):
        read(content + "anchor,farther,closer,count\ns1,s2,s3,1\n", columns={"weight": ""})


def test_three_buttons_can_be_an_odd_one_out(read):
    content = (
        "stimulus,choices,response\n"
        'Welcome,"[""Go""]",0\n'
        '<p>Odd?</p>,"[""cat"",""car"",""dog""]",1\n'
    )
    assert "car is the odd one beside cat and dog" in read(content, kind="odd-one-out").reading


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        ("query,positive,negative1,negative2\na,b,c,d\nb,a,d,\n", "a.csv", ["abc", "abd", "bad"]),
        ("anchor,positive,negative,negative_2\na,b,c,d\n", "a.csv", ["abc", "abd"]),
        (
            '{"anchor": "a", "positive": "b", "negatives": ["c", "d"]}\n' * 2,
            "a.jsonl",
            ["abc", "abd"] * 2,
        ),
        (
            '[{"query": "a", "pos": ["b", "e"], "neg": ["c", "d"]}]',
            "a.json",
            ["abc", "abd", "aec", "aed"],
        ),
        ("anchor,positive,negative\na,b,\"['c', 'd']\"\n", "a.csv", ["abc", "abd"]),
        (
            "head,left,right,response,winner,loser\na,b,c,0,c,b\nb,a,c,1,a,c\n",
            "a.csv",
            ["acb", "bac"],
        ),
        ("head,response,winner,loser\na,0,c,b\nb,1,a,c\n", "a.csv", ["acb", "bac"]),
        (",0,1,2\n0,7,8,9\n1,8,9,7\n", "a.csv", ["789", "897"]),
        ('"","V1","V2","V3"\n"1",7,8,9\n"2",8,9,7\n', "a.csv", ["789", "897"]),
        (",anchor,closer,farther\n0,a,b,c\n", "a.csv", ["abc"]),
        (
            'stimulus,choices,response\na,"b,c",ArrowRight\nb,"a,c",ArrowLeft\n',
            "a.csv",
            ["acb", "bac"],
        ),
        (
            "participation,stim1_id,stim2_id,stim3_id,stim1_name,stim2_name,stim3_name,label\np,1e1,01,2,a,b,c,01\n",
            "a.csv",
            ["acb", "cab"],
        ),
    ],
)
def test_more_tools_ways_of_writing(read, content, name, expected):
    assert rows_of(read(content, name)) == triplets(*expected)


def test_salmons_names_are_whole(cases):
    assert "tree pine.png" in poe.read_comparisons(cases / "salmon_spaces.json").items
