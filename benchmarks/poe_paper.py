"""The experiments of McFee and Lanckriet (2009), on the nearest data that can be had."""

import matplotlib.pyplot as plt

import poe
from benchmarks import studies
from benchmarks.harness import ROOT, table


def pipeline(name, answers, cycles):
    acyclic = answers.graph().break_cycles(cycles, random_state=0)
    model = poe.POE(2, cycles=cycles, random_state=0).fit(answers)
    total = answers.weights.sum()
    counts = (
        total,
        total - acyclic.cycle_report.dropped,
        len(acyclic),
        len(model.graph_),
        model.graph_.diameter(),
    )
    return (
        f'{name}, `cycles="{cycles}"`',
        *(f"{count:,.0f}" for count in counts),
        f"{model.margins_met_:.0%}",
    ), model


def kernel_rows(scores):
    return [
        (name, f"{native:.3f}", f"{learned:.3f}")
        for name, (native, learned) in scores[["native", "learned"]].iterrows()
    ]


def reproduce(quick):
    sample, real = poe.datasets.simulate_objects(), studies.DATA.is_dir()
    tasks = [("Simulated objects", sample.answers)] + (
        [("Materials", studies.read("materials/train.csv"))] if real else []
    )
    runs = [
        pipeline(name, answers, cycles) for name, answers in tasks for cycles in ("random", "auto")
    ]
    header = [
        "Study",
        "Answers",
        "Acyclic",
        "Distinct",
        "Reduced",
        "Diameter",
        "Margins met by two axes",
    ]
    parts = [
        table(
            header,
            [
                ("Rabbits, as published", "13,049", "8,770", "", "2,369", "55", ""),
                *(row for row, _ in runs),
            ],
        )
    ]
    if not real:
        return parts[0]
    if not quick:  # The materials' renderings may not be passed on, so that map has names alone.
        figure, (left, right) = plt.subplots(1, 2, figsize=(14, 6.5), layout="constrained")
        left.set_title("Simulated objects", loc="left")
        right.set_title("Materials (answers: Lagunas and others, 2019)", loc="left")
        poe.plot_map(runs[0][1], left, images=sample.images, names=False)
        poe.plot_map(runs[2][1], right)
        figure.savefig(ROOT / "docs/images/poe-axes.png", dpi=75)

    train, test, kernels = studies.aloi(300 if quick else 10_000)
    both = poe.Comparisons.from_quadruplets(train.items[[*train.quadruplets, *test.quadruplets]])
    seen, unseen = (both_rows := range(len(both)))[: len(train)], both_rows[len(train) :]
    model = poe.MKPOE(
        kernels, "margin" if quick else "variance", diagonal=True, beta=1.0, random_state=0
    )
    on_seen, on_unseen = (
        poe.compare_kernels(model, both, [(seen, rows)])
        for rows in ([unseen] * 2 if quick else (seen, unseen))
    )
    rows = [
        (*first, *second[1:]) for first, second in zip(kernel_rows(on_seen), kernel_rows(on_unseen))
    ]
    parts.append(
        table(
            [
                "ALOI kernel",
                "Training rows: native",
                "learned",
                "Held-out images: native",
                "learned",
            ],
            rows,
        )
    )

    answers, kernels, folds = studies.artists()
    model = poe.MKPOE(
        kernels, beta=0.02 if quick else "auto", combine="separate", loss="hinge", random_state=0
    )
    scores = poe.compare_kernels(model, answers, list(folds.split(answers))[: 1 if quick else None])
    parts.append(
        table(["aset400 kernel, unseen artists", "Native", "Learned"], kernel_rows(scores))
    )
    return "\n\n".join(parts)
