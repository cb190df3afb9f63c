"""Run the command, as a user would."""

import json
import sys

from typer.testing import CliRunner

from poe.cli import app

COMMAND = [sys.executable, "-m", "poe"]


def run(*words, status=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def facts(*words):
    return json.loads(run(*words, "--json").stdout)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
