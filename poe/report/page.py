"""The report as one HTML file that needs no network."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from poe import __version__
from poe.answers.comparisons import as_comparisons, describe_left_out
from poe.fitting import evaluation
from poe.fitting.estimator import Estimator, fit_of, model_of
from poe.io.features.stimuli import read_clips
from poe.report import accuracy_text, captions, cautions, kernel_text, meaning_text, references
from poe.report.contents import Report
from poe.report.graph_text import steps_in_a_sentence
from poe.report.html import USUAL_SIZE, empty_figure, fill
from poe.report.map_data import Stimuli, map_data
from poe.report.paper_text import paper_text
from poe.report.plots import charts, maps
from poe.report.plots.topics import topic_figures
from poe.study.findings import Findings, investigate, is_by_rater
from poe.study.meanings import Meanings, names_by_axis, scales_by_rater
from poe.study.methods import method_of
from poe.study.trust import audit_result
from poe.support.checks import require_count, require_positive
from poe.support.files import PathLike, replacing
from poe.support.notice import notice_of

log = logging.getLogger(__name__)
_TALL = (6, 4.6)  # Inches, for a figure that lists the items.
_N_CONTRADICTED = 8
_MOST_ROWS_SEARCHED = 2_000_000  # For the contradicted answers.
_AXES_IN_RATER_TABLE = 4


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
        It is left as it is.
    answers : Comparisons
        Those that it was fitted on.
    path : path
    images, labels, image_scale
        As for :func:`plot_map`.
    n_replicates : int, optional
        Asks for a bootstrap of this size, or with 0 for no regions. By default the regions come
        from the posterior if the model has one, and otherwise from as large a bootstrap as the size
        of the job allows.
    n_jobs : int or None
    random_state : int
    groups : mapping by rater, or the result of :func:`compare_groups`, optional
    properties : DataFrame by item, optional
        As for :func:`explain_axes`.
    sounds : folder of files named for the items, or mapping from item to file, optional
        The page plays them. It holds up to 20 MB, so large files are cut to excerpts, which needs
        the extra ``audio``.
    """
    fit = fit_of(model)
    require_count("n_replicates", n_replicates, None, least=0)
    require_positive("image_scale", image_scale)
    answers = as_comparisons(answers)
    clips = None if sounds is None else read_clips(sounds, fit.items)

    # The fit has warned of its own notices already. Those of the topics are new.
    notices = list(fit.with_notices(answers).notices)
    with warnings.catch_warnings(record=True, action="always") as caught:
        meanings = Meanings.find(fit, answers, groups, properties, n_jobs, random_state)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=2)
        notices.append(notice_of(warning.message))

    findings = investigate(meanings, answers, n_replicates, n_jobs, random_state)
    stimuli = Stimuli(images, labels, image_scale, clips)
    figures = dict(topic_figures(findings.meanings, images))
    page = render(Report.of(findings, notices), stimuli, figures)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def render(report: Report, stimuli: Stimuli, figures_of_topics: dict[str, Figure]) -> str:
    """The page for a report that has findings."""
    log.info("Drawing the report")
    findings = report.findings
    assert findings is not None
    fit = findings.fit
    paper = paper_text(report, findings)
    steps = findings.meanings.graph_steps
    return fill(
        "template.html",
        _charts(findings) | figures_of_topics,
        version=__version__,
        report=report,
        findings=findings,
        fit=fit,
        description=report.description,
        invocation=report.invocation,
        verdict=report.verdict,
        method=method_of(fit),
        by_rater=is_by_rater(fit),
        captions=captions.of_figures(findings),
        dimension_note=captions.of_dimension(findings),
        cards=_cards(report, findings),
        accuracies=list(accuracy_text.table(findings, report.description)),
        on_unseen_items=accuracy_text.on_unseen_items(findings),
        on_layout=cautions.layout_in_words(findings),
        free_part=kernel_text.free_part(fit),
        left_out=describe_left_out(report.description.used.left_out),
        sentences=meaning_text.in_brief(findings.meanings),
        topic_rows=_topic_rows(findings.meanings),
        on_features=" ".join(kernel_text.conclusions(findings.meanings)),
        kernel_columns=kernel_text.COLUMNS,
        kernel_rows=kernel_text.importance_rows(findings.meanings),
        audit=_audit_by_topic(findings),
        flagged=audit_result.flagged(findings.audit),
        contradicted=_contradicted(findings),
        graph_steps=steps_in_a_sentence(steps) if steps else "",
        paper=paper,
        references=references.listed(paper),
        data=map_data(findings, stimuli),
    )


def _cards(report: Report, findings: Findings) -> list[accuracy_text.Card]:
    """A map that cannot be trusted has none. Its verdict gives the reason."""
    assert report.verdict is not None
    return [] if report.verdict.grade == "unsound" else list(accuracy_text.cards(findings))


def _audit_by_topic(findings: Findings) -> dict[str, list[str]]:
    """Features can place an item that few answers name, and then that is no fault of the map."""
    audit = findings.audit
    if not set(audit.thin_items) <= set(findings.uncertain):
        audit = replace(audit, thin_items=[])
    return audit_result.by_topic(audit)


def _topic_rows(meanings: Meanings) -> dict[str, object]:
    """The rows of each table in topics.html."""
    fit = meanings.fit
    rows: dict[str, object] = {}
    if fit.scale:
        rows["levels"] = fit.scale.intervals.reset_index().to_dict("records")
        rows["observers"] = scales_by_rater(fit.scale).to_dict("records")
    if fit.axes:
        rows["axes"] = list(names_by_axis(fit).values())
    if fit.raters:
        weights = fit.raters.weight_table.iloc[:, :_AXES_IN_RATER_TABLE]
        table = weights.assign(lapse=fit.raters.lapse_table)
        rows["raters"] = table.sort_values("lapse", ascending=False)
    if meanings.groups:
        rows["shifts"] = meanings.groups.to_dict()["items"]
    if meanings.explained is not None:
        rows["properties"] = meanings.explained.reset_index().to_dict("records")
    return rows


def _contradicted(findings: Findings) -> list[dict[str, object]]:
    answers = findings.fit.usable(findings.answers[:_MOST_ROWS_SEARCHED])
    return evaluation.contradicted(findings.fit.map, answers, _N_CONTRADICTED).to_dict("records")


def _charts(findings: Findings) -> dict[str, Figure]:
    model = findings.model
    audit = findings.audit
    figures = {"distances": _figure(partial(charts.plot_distances, model), _TALL)}
    if len(findings.by_dimension) > 1:
        reference = model_of(findings.reference)
        figures["dimensions"] = _figure(partial(charts.plot_dimensions, reference, log_loss=True))
    if audit.learning_curve is not None:
        figures["learning"] = _figure(
            partial(charts.plot_learning_curve, audit.learning_curve, ceiling=audit.whole_ceiling)
        )
    if findings.fit.dimension > 1:
        figures["spectrum"] = _figure(partial(charts.plot_spectrum, model))
    elif findings.fit.scale is None:
        draw_scale = partial(maps.plot_scale, model, bootstrap=findings.regions)
        figures["positions"] = _figure(draw_scale, _TALL)
    if rows := kernel_text.importance_rows(findings.meanings):
        draw_weights = partial(charts.plot_kernel_weights, findings.meanings.importance)
        figures["kernels"] = _figure(draw_weights, (6, 1.2 + 0.4 * len(rows)))
    return figures


def _figure(draw: Callable[..., object], size: tuple[float, float] = USUAL_SIZE) -> Figure:
    figure = empty_figure(size)
    draw(figure.subplots())
    return figure
