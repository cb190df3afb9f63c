"""The page on which a rater answers a batch of questions, as one HTML file that needs no network."""

import hashlib
import json
from pathlib import Path

import jinja2
import pandas as pd

from poe.answers.naming import key
from poe.asking.tasks import Task
from poe.features.stimuli import as_addresses

_PROMPTS = {
    "triplet": "Which one is more like the one at the top?",
    "quadruplet": "Which pair is more alike?",
    "odd-one-out": "Which one is the odd one out?",
    "k-of-n": "Which {count} most like the one at the top?",
}


def render_task(batch: pd.DataFrame, task: Task, files: dict[str, Path], instructions: str | None) -> str:
    """``files`` are the stimuli by name. Without them, raters see the names."""
    shown = batch[task.columns].map(key)
    used = set(shown.to_numpy().ravel())
    questions = {
        "columns": task.columns,
        "shown": shown.to_numpy().tolist(),
        "purposes": batch["purpose"].tolist(),
        "lists": batch["rater"].tolist() if "rater" in batch else None,
    }
    data = questions | {
        "batch": hashlib.sha256(json.dumps(questions).encode()).hexdigest()[:8],  # Keeps saved progress apart.
        "kind": task.kind,
        "toChoose": task.n_chosen if task.kind == "k-of-n" else 1,
        "stimuli": list(as_addresses({name: path for name, path in files.items() if name in used}).items()),
    }
    prompt = _PROMPTS[task.kind].format(count="one is" if task.n_chosen == 1 else f"{task.n_chosen} are")
    environment = jinja2.Environment(loader=jinja2.PackageLoader("poe.report", ""), autoescape=True, trim_blocks=True)
    return environment.get_template("task.html").render(data=data, prompt=prompt, instructions=instructions)
