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
    cells = [f"{count:,.0f}" for count in counts]
    return (f'{name}, `cycles="{cycles}"`', *cells, f"{model.margins_met_:.0%}"), model


def kernel_rows(scores):
    return [
        (name, f"{native:.3f}", f"{learned:.3f}")
        for name, (native, learned) in scores[["native", "learned"]].iterrows()
    ]


def draw_maps(objects, images, materials):
    """The materials' renderings may not be passed on, so that map has names alone."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(14, 6.5), layout="constrained")
    left.set_title("Simulated objects", loc="left")
    right.set_title("Materials (answers: Lagunas and others, 2019)", loc="left")
    poe.plot_map(objects, left, images=images, names=False)
    poe.plot_map(materials, right)
    figure.savefig(ROOT / "docs/images/poe-axes.png", dpi=75)


def graphs(quick, has_data):
    sample = poe.datasets.simulate_objects()
    tasks = {"Simulated objects": sample.answers}
    if has_data:
        tasks["Materials"] = studies.read("materials/train.csv")
    rows = [("Rabbits, as published", "13,049", "8,770", "", "2,369", "55", "")]
    models = {}
    for name, answers in tasks.items():
        for cycles in ("random", "auto"):
            row, models[name, cycles] = pipeline(name, answers, cycles)
            rows.append(row)
    if has_data and not quick:
        draw_maps(
            models["Simulated objects", "random"], sample.images, models["Materials", "random"]
        )
    header = [
        "Study",
        "Answers",
        "Acyclic",
        "Distinct",
        "Reduced",
        "Diameter",
        "Margins met by two axes",
    ]
    return table(header, rows)


def images(quick):
    train, test, kernels = studies.aloi(300 if quick else 10_000)
    both = poe.Comparisons.from_quadruplets(train.items[[*train.quadruplets, *test.quadruplets]])
    seen = range(len(train))
    unseen = range(len(train), len(both))
    objective = "margin" if quick else "variance"
    model = poe.MKPOE(kernels, objective, diagonal=True, beta=1.0, random_state=0)
    on_seen = poe.compare_kernels(model, both, [(seen, unseen if quick else seen)])
    on_unseen = poe.compare_kernels(model, both, [(seen, unseen)])
    rows = [
        (*first, *second[1:]) for first, second in zip(kernel_rows(on_seen), kernel_rows(on_unseen))
    ]
    header = [
        "ALOI kernel",
        "Training rows: native",
        "learned",
        "Held-out images: native",
        "learned",
    ]
    return table(header, rows)


def artists(quick):
    answers, kernels, folds = studies.artists()
    beta = 0.02 if quick else "auto"
    model = poe.MKPOE(kernels, beta=beta, combine="separate", loss="hinge", random_state=0)
    splits = list(folds.split(answers))
    scores = poe.compare_kernels(model, answers, splits[:1] if quick else splits)
    return table(["aset400 kernel, unseen artists", "Native", "Learned"], kernel_rows(scores))


def reproduce(quick):
    has_data = studies.DATA.is_dir()
    tables = [graphs(quick, has_data)]
    if has_data:
        tables += [images(quick), artists(quick)]
    return "\n\n".join(tables)
