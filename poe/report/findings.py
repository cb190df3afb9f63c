"""Everything that a report says, worked out within a budget that depends on the size of the job alone."""

import hashlib
import logging
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np

from poe import __version__
from poe.analysis.auditing import Audit, audit_with
from poe.analysis.splitters import AnswerKFold, ItemKFold
from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.estimators.base import Estimator
from poe.estimators.methods import METHODS
from poe.estimators.mkpoe import MKPOE
from poe.estimators.ordinal import OrdinalEmbedding
from poe.solvers import geometry
from poe.support.jobs import run_jobs
from poe.uncertainty.bootstrap import Bootstrap, bootstrap

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Findings:
    model: Estimator
    answers: Comparisons
    reference: OrdinalEmbedding  # The model itself if it is one, and otherwise the yardstick for dimension and raters.
    audit: Audit
    bootstrap: Bootstrap | None
    held_out: tuple[float, float] | None  # Accuracy, and its standard error.
    new_items: tuple[float, float] | None
    economies: list[str]

    def summary(self) -> dict[str, Any]:
        return describe(self.model, self.answers) | {
            "held_out_accuracy": self.held_out and self.held_out[0],
            "held_out_standard_error": self.held_out and self.held_out[1],
            "new_item_accuracy": self.new_items and self.new_items[0],
            "accuracy_by_dimension": self.reference.validation_.reset_index().to_dict("records"),
            "bootstrap": self.bootstrap
            and {"replicates": len(self.bootstrap.replicates), "by": self.bootstrap.by, "level": self.bootstrap.level},
            "audit": self.audit.to_dict(),
            "economies": self.economies,
        }


def describe(model: Estimator, answers: Comparisons) -> dict[str, Any]:
    """What can be said of a fit without fitting again."""
    settings = {name: _plain(value) for name, value in model.get_params().items() if name != "n_jobs"}
    chosen = {
        name: getattr(model, f"{name}_")
        for name in ("alpha", "beta", "cap", "margins_met", "has_structure", "restart_distance", "kernel_weights")
        if hasattr(model, f"{name}_")
    }
    used = model.usable(answers)
    digest = hashlib.sha256("\n".join(map(str, answers.items)).encode())
    for values in (answers.quadruplets, answers.weights, answers.margins):
        digest.update(np.ascontiguousarray(values).data)
    return {
        "version": __version__,
        "method": next(name for name, kind in METHODS.items() if isinstance(model, kind)),
        "dimension": model.embedding_.shape[1],
        "n_items": len(model.items_),
        "n_rows": len(used),
        "n_answers": float(used.weights.sum()),
        "left_out": dict(answers.left_out),
        "reading": answers.reading,
        "answers_sha256": digest.hexdigest(),
        "settings": settings,
        **chosen,
        "training_accuracy": model.score(used),
        "solve_report": asdict(model.solve_report_),
    }


def investigate(
    model: Estimator, answers: Comparisons, n_replicates: int | None, n_jobs: int | None, seed: int
) -> Findings:
    economies: list[str] = []
    refits = _affordable_refits(model, len(answers))
    if isinstance(model, OrdinalEmbedding):
        reference = model
        curve = model.validation_
        held_out = (
            None
            if curve.empty
            else (float(curve.accuracy[model.n_components_]), float(curve.standard_error[model.n_components_]))
        )
    else:
        reference = OrdinalEmbedding(n_init=1, random_state=seed, n_jobs=n_jobs).fit_quietly(answers)
        held_out = _cross_validate(model, answers, AnswerKFold(5, random_state=seed), refits, n_jobs)
        if refits < 20:
            economies.append("Held-out accuracy comes from one fold of five, as each fit is costly.")
    new_items = (
        _cross_validate(model, answers, ItemKFold(5, random_state=seed), refits, n_jobs)
        if isinstance(model, MKPOE)
        else None
    )
    audit = audit_with(answers, reference, n_jobs, seed)

    if n_replicates is None:
        n_replicates = refits if refits >= 20 and held_out else 0
        if not n_replicates:
            reason = "each fit is costly" if held_out else "there are too few answers"
            economies.append(f"There are no confidence regions, as {reason}. Ask for them with --replicates.")
        elif n_replicates < 200:
            economies.append(
                f"The bootstrap has {n_replicates} replicates rather than 200, to save time. "
                "Ask for more with --replicates."
            )
    regions = bootstrap(model, answers, n_replicates, n_jobs=n_jobs, random_state=seed) if n_replicates else None
    return Findings(model, answers, reference, audit, regions, held_out, new_items, economies)


def _affordable_refits(model: Estimator, n_rows: int) -> int:
    """How many refits take some ten seconds on two cores, up to 200."""
    n_items, dimension = model.embedding_.shape
    cost = {
        "l-bfgs": n_rows * (dimension + 10) / 1e7,
        "closed form": n_rows / 1e5 + n_items * dimension**2 / 1e9 + 0.05,
        "low-rank": (n_rows / 3e4 + n_items**2 / 1e6) * (1 if getattr(model, "objective", "") == "margin" else 10),
    }.get(model.solve_report_.solver, np.inf)
    return int(min(20 / cost, 200) // 10 * 10)


def _cross_validate(
    model: Estimator, answers: Comparisons, splitter: Any, refits: int, n_jobs: int | None
) -> tuple[float, float] | None:
    answers = model.usable(answers)
    if answers._units("trial").max() < 30:
        return None
    try:
        splits = list(islice(splitter.split(answers), 5 if refits >= 20 else 1))
    except ValueError:  # Too few items to hold any out.
        return None
    log.info("Measuring accuracy on held-out answers")
    jobs = [(model.settled(number), answers[train], answers[test]) for number, (train, test) in enumerate(splits)]
    tested = answers[np.concatenate([test for _, test in splits])]
    units = tested.quadruplets[:, 0] if isinstance(splitter, ItemKFold) else tested._units("trial")
    return splitting.clustered_mean(np.concatenate(run_jobs(_credit, jobs, n_jobs)), tested.weights, units)


def _credit(model: Estimator, train: Comparisons, test: Comparisons) -> np.ndarray:
    return geometry.credit(model.fit_quietly(train).decision_function(test))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _plain(part) for name, part in value.items()}
    return (
        value.item()
        if isinstance(value, np.generic)
        else value
        if isinstance(value, str | int | float | None)
        else repr(value)
    )
