"""The facts of a fit, as summary.json holds them. The page and the terminal put the same facts into words."""

import hashlib
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from poe import __version__
from poe.answers.comparisons import Comparisons
from poe.answers.series import find_series
from poe.answers.splitting import PROTOCOLS, protocol_of
from poe.fitting.accessors import map_of, usable
from poe.fitting.evaluation import evaluate
from poe.report.verdict import verdict_on
from poe.study.findings import Findings
from poe.study.meanings import Meanings
from poe.study.methods import method_of

_CHOSEN = """dimension_range alpha noise_power lapse beta cap margins_met has_structure restart_distance
kernel_weights free_share with_prior"""
FOR_SERIES = (
    "These questions follow MLDS's design. For the probit scale, sigma and intervals that R's MLDS gives, use "
    "--method mlds, or DifferenceScale in Python."
)


def summarise(findings: Findings, warnings: list[str]) -> dict[str, Any]:
    """An accuracy is by row unless its name says otherwise."""
    held_out, regions, new_items = findings.held_out, findings.regions, findings.new_items
    rival, is_from_features = findings.rival, method_of(findings.model).is_from_features
    summary = describe(findings.meanings, findings.answers) | {
        "held_out_question_accuracy": held_out and held_out.question_accuracy,
        "held_out_question_standard_error": held_out and held_out.question_standard_error,
        "held_out_sample": findings.held_out_sample,
        "held_out_protocol": held_out and PROTOCOLS[protocol_of(findings.used.questions)],
        "held_out_chance": held_out and held_out.chance,
        "held_out_accuracy": held_out and held_out.accuracy,
        "held_out_standard_error": held_out and held_out.standard_error,
        "new_item_accuracy": new_items and new_items.undisputed,
        "new_item_accuracy_on_all_answers": new_items and new_items.accuracy,
        "accuracy_without_features": rival.accuracy if rival and is_from_features else None,
        "default_fit": rival and rival._asdict(),
        "halves": findings.halves and findings.halves._asdict(),
        "rater_gain": findings.rater_gain,
        "uncertain_items": findings.uncertain,
        "accuracy_by_dimension": findings.reference.validation_.reset_index().to_dict("records"),
        "bootstrap": regions
        and {"replicates": len(regions.replicates)}
        | {name: getattr(regions, name) for name in ("method", "by", "level", "scope")},
        "audit": findings.audit.to_dict(),
        "economies": findings.reductions,
        "warnings": warnings,
    }
    return summary | {"verdict": verdict_on(findings, summary)._asdict()}


def describe(meanings: Meanings, answers: Comparisons) -> dict[str, Any]:
    """What can be said of a fit without fitting again."""
    model = meanings.model
    settings = {
        name: _plain(value) for name, value in model.get_params().items() if name != "n_jobs"
    }
    settings |= {
        name: getattr(model, f"{name}_")
        for name in ("combine", "loss")
        if hasattr(model, f"{name}_")
    }
    chosen = {
        name: getattr(model, f"{name}_") for name in _CHOSEN.split() if hasattr(model, f"{name}_")
    }
    if linear := getattr(model, "feature_weights_", None):
        chosen["feature_weights"] = {
            name: weights.rename(str).nlargest(50).to_dict() for name, weights in linear.items()
        }
    used = usable(model, answers)
    training = evaluate(map_of(model), used)
    digest = hashlib.sha256("\n".join(map(str, answers.items)).encode())
    for values in (answers.quadruplets, answers.weights, answers.margins):
        digest.update(np.ascontiguousarray(values).data)
    return {
        "version": __version__,
        "method": method_of(model).name,
        "dimension": model.n_components_,
        "n_items": len(model.items_),
        "n_questions": used.n_questions,
        "n_rows": len(used),
        "n_answers": float(used.weights.sum()),
        "left_out": dict(used.left_out),
        "reading": answers.reading,
        "answers_sha256": digest.hexdigest(),
        "settings": settings,
        **chosen,
        "training_question_accuracy": training.accuracy,
        "chance": training.chance,
        "training_accuracy": training.row_accuracy,
        "solve_report": asdict(model.solve_report_),
        "advice": FOR_SERIES if "scale" not in meanings.topics and find_series(answers) else None,
        **meanings.summary(),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, dict | pd.Series):
        return {str(name): _plain(part) for name, part in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, str | int | float | None) else repr(value)
