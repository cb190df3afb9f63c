"""The page on which a rater answers a batch of questions, as one HTML file."""

import hashlib
import itertools
import json
import re
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import jinja2
import numpy as np
import pandas as pd

from poe.answers.naming import key
from poe.answers.purposes import PRACTICE
from poe.io.features.stimuli import as_addresses, check_sounds
from poe.study.asking.tasks import Task
from poe.support.advice import Advice, advice

_PROMPTS = {
    "triplet": "Which one is more like the one at the top?",
    "quadruplet": "Which pair is more alike?",
    "odd-one-out": "Which one is the odd one out?",
    "most-central": "Which one is most like the other two?",
    "k-of-n": "Which {count} most like the one at the top?",
    "ranking": "Pick {number} in order, starting with the one most like the one at the top.",
}
DATAPIPE = "https://pipe.jspsych.org/api/"
_POLICY = {
    "default-src": "'none'",
    "form-action": "'none'",
    "base-uri": "'none'",
    "script-src": "'unsafe-inline'",
    "style-src": "'unsafe-inline'",
    "img-src": "data:",
    "media-src": "data:",
}
_FOR_JATOS = {
    "script-src": "'unsafe-inline' 'self'",
    "worker-src": "'self' blob:",
    "img-src": "data: 'self'",
}
_RECORD = re.compile(rb'<script type="application/json" id="settings">(.*)</script>')
_RECORD_WITHIN_LINES = 12  # The rest of a page can be many megabytes of stimuli.
_ADDRESS = re.compile(r"https?://[A-Za-z0-9.-]+(:\d+)?([/?#]\S*)?")
_NAMED_SERVICE = re.compile(r"jatos|datapipe:[\w-]+")
_ENOUGH_HEARD = 10  # Seconds of a longer sound.
# These two are guesses, for a study that has no answers yet.
_SECONDS_A_LOOK = 0.6
_SECONDS_A_PICK = 1.2


@dataclass(frozen=True)
class PageSettings:
    """What the page has beside its questions. ``submit`` is datapipe:ID, jatos or an address."""

    instructions: str | None = None
    consent: str | None = None
    practice: int = 0
    submit: str | None = None
    finish: str | None = None

    def __post_init__(self) -> None:
        if self.submit is not None and not _NAMED_SERVICE.fullmatch(self.submit):
            _require_address(self.submit, advice("{submit} takes datapipe:ID, jatos or an address"))
        if self.finish is not None:
            _require_address(self.finish, advice("{finish} takes an address"))
            if not self.submit:
                raise ValueError(
                    advice("{finish} needs {submit}. ")
                    + "Without it, raters would leave before their answers are safe."
                )

    @property
    def service(self) -> str | None:
        """Which of the services in task/sending.js takes the answers, if any does."""
        if not self.submit:
            return None
        if "://" in self.submit:
            return "url"
        name, _, _ = self.submit.partition(":")
        return name


def render_task(
    batch: pd.DataFrame,
    practice: np.ndarray,
    task: Task,
    files: dict[str, Path],
    settings: PageSettings,
    seconds_each: float | None,
) -> str:
    """``files`` are the stimuli by name. Without them, raters see the names.

    ``seconds_each`` is the time that earlier raters took over a question.
    """
    data = _page_data(batch, practice, task, files, settings, seconds_each)
    record = asdict(settings) | {"batch": _batch_id(data, settings)}
    policy = "; ".join(f"{name} {sources}" for name, sources in _policy(settings).items())
    count = "one is" if task.n_picks == 1 else f"{task.n_picks} are"
    prompt = _PROMPTS[task.kind].format(count=count, number=task.n_picks)

    loader = jinja2.PackageLoader("poe.report", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    template = environment.get_template("task/page.html")
    return template.render(
        data=data, settings=settings, record=record, policy=policy, prompt=prompt
    )


def read_settings(page: Path) -> tuple[str, PageSettings] | None:
    """The id and the settings of the batch that a page asks. None if it is no such page."""
    try:
        with page.open("rb") as file:
            head = b"".join(itertools.islice(file, _RECORD_WITHIN_LINES))
        match = _RECORD.search(head)
        if match is None:
            return None
        record = json.loads(match.group(1))
        values = {field.name: record[field.name] for field in fields(PageSettings)}
        return record["batch"], PageSettings(**values)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _page_data(
    batch: pd.DataFrame,
    practice: np.ndarray,
    task: Task,
    files: dict[str, Path],
    settings: PageSettings,
    seconds_each: float | None,
) -> dict[str, Any]:
    """What the page's scripts know as ``data``. The practice questions come first."""
    questions = [*practice, *batch[task.columns].to_numpy()]
    shown = [list(map(key, question)) for question in questions]
    used = set(itertools.chain.from_iterable(shown))
    files = {name: path for name, path in files.items() if name in used}
    stimuli = as_addresses(files)

    seconds_heard = np.minimum(check_sounds(files.values()), _ENOUGH_HEARD)
    seconds_an_item = _SECONDS_A_LOOK + seconds_heard.sum() / len(used)
    guessed_seconds = task.width * seconds_an_item + task.n_picks * _SECONDS_A_PICK

    lists = batch["rater"].tolist() if "rater" in batch else [""] * len(batch)
    experiment = settings.submit.removeprefix("datapipe:") if settings.submit else None
    return {
        "kind": task.kind,
        "columns": task.columns,
        "toChoose": task.n_picks,
        "shown": shown,
        "purposes": [PRACTICE] * len(practice) + batch["purpose"].tolist(),
        "lists": [""] * len(practice) + lists,
        "secondsEach": round(seconds_each or guessed_seconds, 1),
        "enoughHeard": _ENOUGH_HEARD,
        "service": settings.service,
        "address": DATAPIPE if settings.service == "datapipe" else settings.submit,
        "experiment": experiment,
        "stimuli": list(stimuli.items()),
    }


def _batch_id(data: dict[str, Any], settings: PageSettings) -> str:
    """It keeps the stored answers of batches apart."""
    content = json.dumps([data, asdict(settings)]).encode()
    # The letter stops a spreadsheet from taking the id for a number.
    return "b" + hashlib.sha256(content).hexdigest()[:11]


def _policy(settings: PageSettings) -> dict[str, str]:
    """With it, the browser lets the page reach no address but the one that takes the answers."""
    if settings.service == "jatos":
        return _POLICY | _FOR_JATOS | {"connect-src": "'self'"}
    if settings.service == "datapipe":
        return _POLICY | {"connect-src": DATAPIPE}
    if settings.service == "url":
        address = urlsplit(str(settings.submit))
        path = quote(address.path, safe="/%")
        return _POLICY | {"connect-src": f"{address.scheme}://{address.netloc}{path}"}
    return _POLICY


def _require_address(text: str, wanted: Advice) -> None:
    if not _ADDRESS.fullmatch(text):
        raise ValueError(wanted + f" that starts with https://, not {text!r}.")
