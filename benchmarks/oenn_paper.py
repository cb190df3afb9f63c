"""The OENN paper's simulations (Haghiri, Vankadara and von Luxburg, 2019).

Cells are training / test error.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import poe
from benchmarks import studies
from benchmarks.harness import ROOT, table, timed
from poe.compute.geometry import accuracy, procrustes


def errors(model, task):
    train, test = task
    model.fit(train)
    return f"{1 - model.score(train):.3f} / {1 - model.score(test):.3f}"


def grid(corner, rows, columns, cell):
    return table(
        [corner, *(f"{column:,}" for column in columns)],
        [(row, *(cell(row, column) for column in columns)) for row in rows],
    )


def crowd_study(network):
    """Section 5, simulated: 120,000 answers on 7,500 pictures in 3 concepts of 5 categories."""
    rng = np.random.default_rng(0)
    category = np.arange(7500) // 500
    concept = category // 5
    points = (
        2 * np.eye(3, 6)[concept]
        + 0.4 * rng.normal(size=(15, 6))[category]
        + 0.25 * rng.normal(size=(7500, 6))
    )
    train = poe.datasets.simulate_answers(points, 120_000, noise=0.3, random_state=1)
    test = poe.datasets.simulate_answers(points, 100_000, noise=0.3, random_state=2)
    models = {"The paper's method": network(width=400), "`OENN(2)`": poe.OENN(2, random_state=0)}
    models["`OrdinalEmbedding(2)`"] = poe.OrdinalEmbedding(2, random_state=0)
    rows = []
    for name, model in models.items():
        cell, seconds = timed(errors, model, (train, test))
        found = cross_val_score(KNeighborsClassifier(15), model.embedding_, concept).mean()
        rows.append((name, cell, f"{found:.1%}", f"{seconds:.1f}"))
    header = ["7,500 items, noisy", "Error", "Concept told from 15 neighbours", "Seconds"]
    floor = 1 - accuracy(points, test.quadruplets, test.weights)
    return f"{table(header, rows)}\n\nThe true points have a test error of {floor:.3f}."


def reproduce(quick):
    def network(**settings):
        """The paper's method."""
        paper = poe.OENN(
            2,
            alpha=0,
            codes="binary",
            optimizer="adam",
            random_state=0,
            max_iter=100 if quick else 600,
        )
        return paper.set_params(**settings)

    def some(values):
        return values[:1] if quick else values

    shapes = {
        "moons": datasets.make_moons(1000, noise=0.05, random_state=0),
        "blobs": datasets.make_blobs(1000, random_state=0),
        "circles": datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=0),
    }
    counts = some([10_000, 20_000, 40_000, 80_000])
    figure, axes = plt.subplots(
        4, 5, figsize=(12, 9), layout="constrained", subplot_kw={"xticks": [], "yticks": []}
    )

    def draw(ax, points, colours, title):
        ax.scatter(*points.T, c=colours, s=4 if len(points) > 100 else 14)
        ax.set_title(title, size=10)

    def reconstruct(points, colours, count, ax):
        model = network()
        cell = errors(model, studies.simulated(points, count))
        aligned, _ = procrustes(model.embedding_, points)
        draw(ax, aligned, colours, f"{count:,} triplets")
        return cell

    for row, (name, (points, colours)) in zip(axes, shapes.items()):
        draw(row[0], points, colours, name)

    def shape(name, count):
        points, colours = shapes[name]
        ax = axes[list(shapes).index(name), 1 + counts.index(count)]
        return reconstruct(points, colours, count, ax)

    def race(method, n_items):
        if method == "oenn":
            model = network()
        else:
            model = poe.OrdinalEmbedding(2, method, n_init=1, random_state=0)
        cell, seconds = timed(errors, model, studies.unit_square(n_items))
        return f"{cell} in {seconds:.1f} s"

    def width_by_items(width, n_items):
        return errors(network(width=width), studies.unit_square(n_items))

    def width_by_dimension(width, dimension):
        model = network(width=width, n_components=dimension)
        return errors(model, studies.unit_square(500, dimension=dimension))

    def code_by_items(length, n_items):
        model = network(width=100, codes="random", code_length=length)
        return errors(model, studies.unit_square(n_items))

    def wave(_, n_items):
        x = np.linspace(0, 4 * np.pi, n_items)
        points = np.column_stack([x, np.sin(x)])
        column = 0 if n_items == 25 else 2
        draw(axes[3, column], points, x, f"sine wave of {n_items}")
        return reconstruct(points, x, int(2 * n_items * np.log2(n_items)), axes[3, column + 1])

    sizes = some([128, 512, 2048])
    parts = [
        grid("Triplets", shapes, counts, shape),
        grid("Items", ["oenn", "soe", "tste"], some([1000, 2000]), race),
        grid("Width, by items", some([30, 70, 170]), sizes, width_by_items),
        grid("Width, by dimension", some([30, 100, 225]), some([5, 10, 20]), width_by_dimension),
        grid("Code length, by items", some([2, 4, 8, 16, 100]), sizes, code_by_items),
        grid("Items", ["sine wave"], [25, 100], wave),
    ]
    if not quick:
        parts.append(crowd_study(network))
        axes[3, 4].set_axis_off()
        figure.savefig(ROOT / "docs/images/oenn-shapes.png", dpi=70)
    return "\n\n".join(parts)
