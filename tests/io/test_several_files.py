"""Folders, downloads and exports that repeat each other."""

import zipfile

import poe
from tests.tables import study


def test_a_growing_export_counts_once_and_a_second_session_twice(tmp_path):
    table = (
        study(30)
        .set_axis(["anchor", "left", "right"], axis=1)
        .assign(response="left", rater="a", trial=range(30))
    )
    table[:20].to_csv(tmp_path / "1.csv")
    table[10:].reset_index(drop=True).to_csv(tmp_path / "2.csv")
    assert poe.read_comparisons(tmp_path).left_out == {"saved in another file too": 10}
    table.assign(response=["right"] + ["left"] * 29).to_csv(tmp_path / "2.csv")
    assert poe.read_comparisons(tmp_path).n_questions == 50


def test_a_folder_has_one_rater_in_each_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, content in {
            "p1.csv": "item1,item2,item3,odd\na,b,c,c\n",
            "p2.csv": "anchor,closer,farther\nb,c,d\n",
            "notes.docx": "",
            ".DS_Store": "",
        }.items():
            archive.writestr(name, content)
        archive.extractall(tmp_path / "folder")
    for source in ("all.zip", "folder"):
        answers = poe.read_comparisons(tmp_path / source)
        assert answers.raters.tolist() == ["p1", "p1", "p2"]
        assert answers.trials.tolist() == [
            1,
            1,
            2,
        ]
        assert "notes.docx" in answers.reading
