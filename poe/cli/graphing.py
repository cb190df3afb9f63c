"""The command that shows a study as a constraint graph."""

from pathlib import Path
from typing import Annotated, Literal, cast, get_args

from typer import Option

from poe import __version__
from poe.cli import inputs, outputs, records
from poe.cli.options import Output, Result, Seed, Study

_CycleMethod = Literal["auto", "exact", "random"]

_PAIRS_DRAWN = 24
_CYCLES_LISTED = 5


def graph(
    study: Study,
    output: Output = Path("out"),
    cycles: Annotated[
        str,
        Option(
            help="How to break cycles: auto; exact, which searches for up to a minute; "
            "or the paper's random."
        ),
    ] = "auto",
    around: Annotated[
        str | None,
        Option(metavar="ITEM", help="The item whose part to draw. By default, the most compared."),
    ] = None,
    seed: Seed = 0,
) -> Result:
    """Break the constraint graph's cycles and reduce it. Write graph.csv, graph.graphml,
    dropped.csv and graph.png.
    """
    from poe.answers.comparisons import as_comparisons
    from poe.fitting.evaluation import require_answers
    from poe.io.graphml import write_graphml
    from poe.io.tables.cells import write_csv
    from poe.report.graph_text import steps_in_lines
    from poe.report.plots.graph import cleaning_figure, most_compared_item
    from poe.study.graph_steps import count_steps, dropped_answers
    from poe.study.trust.audit_result import cycle_in_words
    from poe.support.checks import require_choice
    from poe.support.files import staged

    require_choice("--cycles", cycles, get_args(_CycleMethod))
    outputs.require_safe(output, records.GRAPH_FILES, inputs.tables(*study.answers, study.names))

    answers = inputs.read_study(study, output)
    require_answers(answers)
    whole = answers.graph()
    if around is None:
        around = most_compared_item(whole)
    part = whole.around(around, _PAIRS_DRAWN)
    acyclic = whole.break_cycles(cast(_CycleMethod, cycles), random_state=seed)
    reduced = acyclic.reduce()
    short_cycles = whole.cycles(_CYCLES_LISTED, direct=False) or whole.cycles(_CYCLES_LISTED)
    facts = {
        "version": __version__,
        "reading": answers.reading,
        **count_steps(answers, reduced),
        "contradictions": len(whole.contradictions()),
        "cycles": short_cycles,
        "around": around,
    }

    with staged(output, remove=records.of_graph(output)) as stage:
        write_csv(as_comparisons(reduced).to_frame(), stage / "graph.csv")
        write_csv(dropped_answers(answers, reduced), stage / "dropped.csv")
        cleaning_figure(around, part, acyclic, reduced).savefig(stage / "graph.png")
        write_graphml(reduced, stage / "graph.graphml")
        records.write(stage / records.GRAPH_RECORD, facts)
        written = sorted(path.name for path in stage.iterdir())
        outputs.keep_others_files(stage, output, records.of_graph(output))

    lines = steps_in_lines(facts)
    if short_cycles:
        lines.append(
            "Short cycles. Each pair was judged closer than the next, which no map can satisfy:"
        )
        lines += [f"  {cycle_in_words(cycle)}" for cycle in short_cycles]
    n_pairs = len(whole.around(around, None).pairs)
    if n_pairs > len(part.pairs):
        lines.append(
            f"The figure shows the {len(part.pairs)} most compared of the {n_pairs:,} pairs "
            f"around {around!r}."
        )
    lines.append(f"Wrote to {output}: {', '.join(written)}")
    return facts, "\n".join(lines)
