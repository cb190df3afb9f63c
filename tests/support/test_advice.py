"""A message keeps its settings on the way from where it is raised to the terminal."""

import copy
import json
import pickle
import warnings

import numpy as np
import pytest

import poe
from poe.answers import naming
from poe.cli.advice import in_flags
from poe.fitting.notices import ConvergenceWarning
from poe.sdp import conic
from poe.support import checks
from poe.support.advice import advice
from poe.support.notice import notice_of
from tests.commands import run

REMEDY = advice("Lower {n_components}.")


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (advice("{max_iter}, {sheet=}, {solver=auto}"), "max_iter, sheet=, solver='auto'"),
        (
            advice("{cap=8} {tol=1e-4} {clean=True} {beta=None}"),
            "cap=8 tol=1e-4 clean=True beta=None",
        ),
        (
            advice("{method=ordinal} {method=mlds} {method=poe}"),
            "OrdinalEmbedding DifferenceScale method='poe'",
        ),
        (
            advice("{solver} {solver=auto} {cap}", solver="scs", cap=np.float64(2)),
            "solver='scs' solver='auto' cap=2.0",
        ),
        (advice("As in {'tags': kernel}."), "As in {'tags': kernel}."),
    ],
)
def test_advice_reads_as_python(message, text):
    assert message == text
    assert json.loads(json.dumps(message)) == text


def test_joined_text_is_never_parsed():
    assert (
        in_flags("{tol}.csv: " + REMEDY + " {tol} " + REMEDY, "fit")
        == "{tol}.csv: Lower --dim. {tol} Lower --dim."
    )


@pytest.mark.parametrize("carry", [lambda error: pickle.loads(pickle.dumps(error)), copy.deepcopy])
def test_advice_survives_a_journey_to_a_worker(carry):
    assert in_flags(carry(poe.TooLargeError(REMEDY)).args[0], "fit") == "Lower --dim."


def test_a_warning_keeps_its_advice():
    with pytest.warns(poe.DataWarning) as caught:
        warnings.warn(REMEDY, poe.DataWarning, stacklevel=1)
    assert in_flags(notice_of(caught[0].message).text, "fit") == "Lower --dim."


def run_out_of_memory():
    with pytest.importorskip("poe.compute.torch_device").explain_out_of_memory(
        "cuda", "The job", REMEDY
    ):
        raise RuntimeError("CUDA out of memory")


@pytest.mark.parametrize(
    ("fail", "shown"),
    [
        (lambda: checks.require_count("n_components", 0), "--dim must be"),
        (lambda: checks.require_positive("tol", 0), "tol (--set tol=...) must be"),
        (lambda: checks.require_count("n_draws", 0), "n_draws must be"),
        (
            lambda: checks.require_choice("--missing", "{tol}", ["drop"]),
            "--missing must be one of 'drop', not '{tol}'",
        ),
        (lambda: checks.require_memory(1e30, "The job", REMEDY), "Lower --dim."),
        (lambda: conic.require_size("scs", 10**6, [], REMEDY), "Lower --dim."),
        (
            lambda: naming.locate(np.array([1]), np.array([2]), "here", REMEDY),
            "Not here: 1. Lower --dim.",
        ),
        (run_out_of_memory, "Lower --dim."),
    ],
)
def test_the_shared_refusals_keep_their_advice(fail, shown):
    with pytest.raises(ValueError) as error:
        fail()
    assert shown in in_flags(str(error.value), "fit")


def test_a_solvers_failure_keeps_its_remedy():
    assert in_flags(
        conic.describe_failure("scs", conic.SolverFailure("stuck"), REMEDY), "fit"
    ).endswith("Lower --dim.")


@pytest.mark.parametrize(
    ("content", "options", "shown"),
    [
        ("ref,left,right,answer\na,b,c,b\na,b,c,z\n", [], "say what it means with --coding."),
        ("ref,left,right,answer\na,b,c,0\nb,a,c,1\n", [], "Give the one that applies:\n"),
        ("one,two,three\na,b,c\nb,c,a\n", [], "give --no-header."),
        (
            "a,b,1\nb,c,2\na,c,3\n",
            ["--no-header", "--columns", "first,second,rating"],
            "was asked, with --kind: ",
        ),
        ("anchor,closer,farther\na,b,c\n", ["--where", "phase!=x"], "which --where names"),
    ],
)
def test_the_readers_refusals_name_flags(content, options, shown, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    assert shown in run("check", tmp_path / "a.csv", *options, status=2).stderr


@pytest.mark.parametrize("category", [poe.DataWarning, ConvergenceWarning])
def test_a_warning_holds_plain_text_and_keeps_its_advice(category):
    warning = category(advice("Lower {n_components}."))
    assert [type(each) for each in warning.args] == [str]
    assert type(str(warning)) is str
    assert in_flags(notice_of(warning).text, "fit") == "Lower --dim."
