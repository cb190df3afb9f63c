"""The task page sends an answer several times, and a rater may start over."""

import json

import pytest

import poe
from poe.study.asking import progress

HEADER = "rater,anchor,left,right,purpose,response,seconds,undone,question,list,list_size,n_lists"


def part(rater, questions, response="b", day=1):
    rows = [
        f"{rater},a{number},b,c,random,{response},1.5,0,{number},r1,4,1,2026-10-0{day},b1\n"
        for number in questions
    ]
    return f"{HEADER},started,batch\n" + "".join(rows)


def test_parts_that_the_page_sends_again_are_no_loss(tmp_path, no_warnings):
    (tmp_path / "data.txt").write_text(part("ann", [1, 2]) + part("ann", [1, 2, 3, 4]))
    answers = poe.read_comparisons(tmp_path)
    assert answers.left_out == {}
    assert "4 of 4 rows used" in answers.reading
    assert "repeated 3 rows" in answers.reading  # Two answers and a header.


def test_the_rater_whose_answers_were_replaced_is_named(tmp_path):
    parts = [
        part("ann", [1, 2, 3, 4]),
        part("bo", [1, 2, 3, 4]),
        part("bo", [1, 2], "c", day=2),
        part("bo", [1], "c", day=3),
    ]
    for number, text in enumerate(parts):
        (tmp_path / f"{number}.csv").write_text(text)
    with pytest.warns(poe.DataWarning, match="3 rows answered again"):
        answers = poe.read_comparisons(tmp_path)
    [batch] = progress.by_batch(answers.progress)
    assert json.dumps(batch["replaced"]) == '{"bo": 3}'
    assert "bo (3 answers)" in progress.in_words(batch)
