"""The report as one HTML file that needs no network."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from poe.answers.comparisons import as_comparisons
from poe.fitting.accessors import map_of, warn_about
from poe.fitting.estimator import Estimator
from poe.io.features.stimuli import Clips, read_clips
from poe.report import kernel_text, meaning_text, paper_text, references
from poe.report.graph_text import steps_in_a_sentence
from poe.report.html import empty_figure, fill
from poe.report.map_data import map_data
from poe.report.plots import charts, maps
from poe.report.plots.topics import topic_figures
from poe.report.summary import summarise
from poe.report.verdict import leads_by_row
from poe.study.findings import Findings, investigate
from poe.study.meanings import Meanings
from poe.study.methods import method_of
from poe.study.trust import audit_result
from poe.support.checks import require_count, require_positive
from poe.support.files import PathLike, replacing

log = logging.getLogger(__name__)


def write_report(
    model: Estimator,
    answers: Any,
    path: PathLike,
    *,
    images: Any = None,
    labels: Any = None,
    n_replicates: int | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    groups: Any = None,
    properties: Any = None,
    image_scale: float = 1.0,
    sounds: Any = None,
) -> None:
    """Write the page that ``poe-embed fit`` writes.

    Parameters
    ----------
    model : a fitted estimator
    answers : Comparisons
        Those that it was fitted on.
    path : path
    images, labels, image_scale
        As for :func:`plot_map`.
    n_replicates : int, optional
        Asks for a bootstrap of this size, or with 0 for no regions. By default the regions come from the posterior if
        the model has one, and otherwise from as large a bootstrap as the size of the job allows.
    n_jobs : int or None
    random_state : int
    groups : mapping by rater, or the result of :func:`compare_groups`, optional
    properties : DataFrame by item, optional
        As for :func:`explain_axes`.
    sounds : folder of files named for the items, or mapping from item to file, optional
        The page plays them. It holds up to 20 MB, so large files are cut to excerpts, which needs the extra ``audio``.

    Returns
    -------
    None

    Examples
    --------
    >>> write_report(model, answers, "report.html", images="pictures")  # doctest: +SKIP
    """
    require_count("n_replicates", n_replicates, None, least=0)
    require_positive("image_scale", image_scale)
    answers = as_comparisons(answers)
    clips = None if sounds is None else read_clips(sounds, map_of(model).items)
    with warnings.catch_warnings(
        record=True, action="always"
    ) as of_fit:  # The fit has given them once already.
        warn_about(model, answers)
    with warnings.catch_warnings(record=True, action="always") as of_topics:
        meanings = Meanings.find(model, answers, groups, properties, n_jobs, random_state)
    for each in of_topics:
        warnings.warn(each.message, stacklevel=2)
    findings = investigate(meanings, answers, n_replicates, n_jobs, random_state)
    summary = summarise(findings, [str(each.message) for each in (*of_fit, *of_topics)])
    page = render(
        findings, summary, images, labels, image_scale, clips, dict(topic_figures(meanings, images))
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def render(
    findings: Findings,
    summary: dict[str, Any],
    images: Any,
    labels: Any,
    image_scale: float,
    clips: Clips | None,
    of_topics: dict[str, Figure],
) -> str:
    log.info("Drawing the report")
    paper = paper_text.paper_text(findings, summary)
    return fill(
        "template.html",
        _charts(findings, summary) | of_topics,
        findings=findings,
        summary=summary,
        method=method_of(findings.model),
        verdict=summary["verdict"],
        paper=paper,
        references=references.listed(paper),
        kernel_text=kernel_text,
        alternative=paper_text.without_features(summary),
        graph_steps="graph" in summary and steps_in_a_sentence(summary["graph"]),
        by_row=paper_text.has_several_rows_each(summary),
        lead_by_row=leads_by_row(findings, summary),
        span=paper_text.dimension_span(findings, summary),
        sentences=meaning_text.sentences(findings.meanings),
        audit=audit_result.by_topic(findings.audit),
        flagged=audit_result.flagged(findings.audit),
        contradicted=findings.model.contradicted(findings.answers[:2_000_000], 8).to_dict(
            "records"
        ),
        data=map_data(findings, images, labels, image_scale, clips),
    )


def _charts(findings: Findings, summary: dict[str, Any]) -> dict[str, Figure]:
    model: Any = findings.model
    audit, figures = (
        findings.audit,
        {"distances": _figure(lambda ax: charts.plot_distances(model, ax), (6, 4.6))},
    )
    if len(findings.reference.validation_) > 1:
        figures["dimensions"] = _figure(
            lambda ax: charts.plot_dimensions(findings.reference, ax, log_loss=True)
        )
    if (curve := audit.learning_curve) is not None:
        figures["learning"] = _figure(
            lambda ax: charts.plot_learning_curve(curve, ax, ceiling=audit.whole_ceiling)
        )
    if summary["dimension"] > 1:
        figures["spectrum"] = _figure(lambda ax: charts.plot_spectrum(model, ax))
    elif "scale" not in findings.meanings.topics:
        figures["positions"] = _figure(
            lambda ax: maps.plot_scale(model, ax, bootstrap=findings.regions), (6, 4.6)
        )
    if rows := kernel_text.importance_rows(summary):
        importance = findings.meanings.importance
        figures["kernels"] = _figure(
            lambda ax: charts.plot_kernel_weights(importance, ax), (6, 1.2 + 0.4 * len(rows))
        )
    return figures


def _figure(draw: Callable[..., Any], size: tuple[float, float] = (6, 3.8)) -> Figure:
    figure = empty_figure(size)
    draw(figure.subplots())
    return figure
