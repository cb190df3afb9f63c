"""What --help lists, and in which groups."""

import re

import pytest
import typer

from poe.cli import app, help_groups
from tests.commands import run

COMMANDS = typer.main.get_command(app).commands


def groups_of(command):
    """By heading, the first long flag of each option."""
    sections = re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", run(command, "--help").stdout)
    return {title: re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", rows) for title, rows in sections}


def test_fit_starts_with_the_few_options_that_most_people_need():
    groups = groups_of("fit")
    assert list(groups)[:2] == ["Arguments", help_groups.MAIN]
    assert {"--output", "--dim", "--features", "--images"} <= set(groups[help_groups.MAIN])
    assert max(map(len, groups.values())) <= 10


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_listed_once_and_explained(command):
    parameters = COMMANDS[command].params
    flags = [flag for each in parameters for flag in each.opts if flag.startswith("--")]
    listed = [flag for group in groups_of(command).values() for flag in group]
    assert sorted(listed) == sorted([*flags, "--help"])
    assert all(parameter.help for parameter in parameters)


@pytest.mark.parametrize("command", ["ask", "check", "compare", "graph", "score"])
def test_commands_that_read_a_study_have_the_same_groups(command):
    groups = groups_of(command)
    assert "--columns" in groups[help_groups.READING]
    assert "--where" in groups[help_groups.ANSWERS]
    assert "--json" in groups[help_groups.RUNNING]
