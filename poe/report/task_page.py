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
_ENOUGH_HEARD = 10  # Seconds of a longer sound.
_SECONDS_A_LOOK, _SECONDS_A_PICK = 0.6, 1.2  # A guess, for a study that has no answers yet.


@dataclass(frozen=True)
class PageSettings:
    """What the page has beside its questions. ``submit`` is datapipe:ID, jatos or an address."""

    instructions: str | None = None
    consent: str | None = None
    practice: int = 0
    submit: str | None = None
    finish: str | None = None

    def __post_init__(self) -> None:
        if self.submit is not None and not re.fullmatch(r"jatos|datapipe:[\w-]+", self.submit):
            _require_address("--submit", self.submit, "datapipe:ID, jatos or an address")
        if self.finish is not None:
            _require_address("--finish", self.finish, "an address")
            if not self.submit:
                raise ValueError(
                    "--finish needs --submit. Without it, raters would leave before their answers are safe."
                )

    @property
    def service(self) -> str | None:
        return self.submit and ("url" if "://" in self.submit else self.submit.partition(":")[0])


def render_task(
    batch: pd.DataFrame,
    practice: np.ndarray,
    task: Task,
    files: dict[str, Path],
    settings: PageSettings,
    seconds_each: float | None,
) -> str:
    """``files`` are the stimuli by name, or raters see the names. ``seconds_each`` is from earlier raters."""
    shown = [list(map(key, row)) for row in [*practice, *batch[task.columns].to_numpy()]]
    used = set(itertools.chain(*shown))
    files = {name: path for name, path in files.items() if name in used}
    stimuli, lengths = as_addresses(files), np.minimum(check_sounds(files.values()), _ENOUGH_HEARD)
    to_take_in = task.width * (_SECONDS_A_LOOK + lengths.sum() / len(used))
    data = {
        "kind": task.kind,
        "columns": task.columns,
        "toChoose": task.n_picks,
        "shown": shown,
        "purposes": [PRACTICE] * len(practice) + batch["purpose"].tolist(),
        "lists": [""] * len(practice)
        + (batch["rater"].tolist() if "rater" in batch else [""] * len(batch)),
        "secondsEach": round(seconds_each or to_take_in + task.n_picks * _SECONDS_A_PICK, 1),
        "enoughHeard": _ENOUGH_HEARD,
        "service": settings.service,
        "address": DATAPIPE if settings.service == "datapipe" else settings.submit,
        "experiment": settings.submit and settings.submit.removeprefix("datapipe:"),
        "stimuli": list(stimuli.items()),
    }
    # It keeps the stored answers of batches apart. Its first letter stops a spreadsheet from taking it for a number.
    batch_id = "b" + hashlib.sha256(json.dumps([data, asdict(settings)]).encode()).hexdigest()[:11]
    count = "one is" if task.n_picks == 1 else f"{task.n_picks} are"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("poe.report", ""), autoescape=True, trim_blocks=True
    )
    return environment.get_template("task/page.html").render(
        data=data,
        settings=settings,
        record=asdict(settings) | {"batch": batch_id},
        policy="; ".join(f"{name} {sources}" for name, sources in _policy(settings).items()),
        prompt=_PROMPTS[task.kind].format(count=count, number=task.n_picks),
    )


def read_settings(page: Path) -> tuple[str, PageSettings] | None:
    """The id and the settings of the batch that a page asks. None if it is no such page."""
    try:
        with page.open("rb") as file:
            found = _RECORD.search(b"".join(itertools.islice(file, 12)))
        record: Any = json.loads(found[1]) if found else {}
        return record["batch"], PageSettings(
            **{each.name: record[each.name] for each in fields(PageSettings)}
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _policy(settings: PageSettings) -> dict[str, str]:
    """The browser itself then keeps the page from reaching any address but the one that takes the answers."""
    if settings.service == "jatos":
        return _POLICY | _FOR_JATOS | {"connect-src": "'self'"}
    if settings.service == "url":
        address = urlsplit(str(settings.submit))
        return _POLICY | {
            "connect-src": f"{address.scheme}://{address.netloc}{quote(address.path, '/%')}"
        }
    return _POLICY | ({"connect-src": DATAPIPE} if settings.service else {})


def _require_address(option: str, text: str, wanted: str) -> None:
    if not re.fullmatch(r"https?://[A-Za-z0-9.-]+(:\d+)?([/?#]\S*)?", text):
        raise ValueError(f"{option} takes {wanted} that starts with https://, not {text!r}.")
