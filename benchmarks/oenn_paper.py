"""The OENN paper's simulations (Haghiri, Vankadara and von Luxburg, 2019). Cells are training / test error."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn import datasets

import poe
from benchmarks import studies
from benchmarks.harness import ROOT, table, timed
from poe.solvers.geometry import procrustes


def errors(model, task):
    train, test = task
    model.fit(train)
    return f"{1 - model.score(train):.3f} / {1 - model.score(test):.3f}"


def grid(corner, rows, columns, cell):
    return table(
        [corner, *(f"{column:,}" for column in columns)],
        [(row, *(cell(row, column) for column in columns)) for row in rows],
    )


def reproduce(quick):
    def network(**settings):
        return poe.OENN(random_state=0, max_iter=30 if quick else 300, **settings)

    def some(values):
        return values[:1] if quick else values

    shapes = {
        "moons": datasets.make_moons(1000, noise=0.05, random_state=0),
        "blobs": datasets.make_blobs(1000, random_state=0),
        "circles": datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=0),
    }
    counts = some([10_000, 20_000, 40_000, 80_000])
    figure, axes = plt.subplots(4, 5, figsize=(12, 9), layout="constrained", subplot_kw={"xticks": [], "yticks": []})

    def draw(ax, points, colours, title):
        ax.scatter(*points.T, c=colours, s=4 if len(points) > 100 else 14)
        ax.set_title(title, size=10)

    def reconstruct(points, colours, count, ax):
        cell = errors(model := network(), studies.simulated(points, count))
        draw(ax, procrustes(model.embedding_, points)[0], colours, f"{count:,} triplets")
        return cell

    for row, (name, (points, colours)) in zip(axes, shapes.items()):
        draw(row[0], points, colours, name)
    parts = [
        grid(
            "Triplets",
            shapes,
            counts,
            lambda name, count: reconstruct(
                *shapes[name], count, axes[list(shapes).index(name), 1 + counts.index(count)]
            ),
        )
    ]

    def race(method, n_items):
        direct = poe.OrdinalEmbedding(2, method, n_init=1, random_state=0)
        return "{} in {:.1f} s".format(
            *timed(errors, network() if method == "oenn" else direct, studies.unit_square(n_items))
        )

    parts.append(grid("Items", ["oenn", "soe", "tste"], some([1000, 3000, 10_000]), race))
    # The paper's own set-up: binary codes when the width varies, and a width of 100 when the codes do.
    sizes = some([128, 512, 2048])
    parts.append(
        grid(
            "Width, by items",
            some([30, 70, 170]),
            sizes,
            lambda width, n: errors(network(width=width, codes="binary"), studies.unit_square(n)),
        )
    )
    parts.append(
        grid(
            "Width, by dimension",
            some([30, 100, 225]),
            some([5, 10, 20]),
            lambda width, d: errors(
                network(width=width, n_components=d, codes="binary"), studies.unit_square(500, dimension=d)
            ),
        )
    )
    parts.append(
        grid(
            "Code length, by items",
            some([2, 4, 8, 16, 100]),
            sizes,
            lambda length, n: errors(network(width=100, code_length=length), studies.unit_square(n)),
        )
    )

    def wave(_, n_items):
        x, ax = np.linspace(0, 4 * np.pi, n_items), axes[3, 0 if n_items == 25 else 2 :]
        points = np.column_stack([x, np.sin(x)])
        draw(ax[0], points, x, f"sine wave of {n_items}")
        return reconstruct(points, x, int(2 * n_items * np.log2(n_items)), ax[1])

    parts.append(grid("Items", ["sine wave"], [25, 100], wave))
    if not quick:
        axes[3, 4].set_axis_off()
        figure.savefig(ROOT / "docs/images/oenn-shapes.png", dpi=70)
    return "\n\n".join(parts)
