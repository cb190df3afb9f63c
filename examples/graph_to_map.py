"""The whole pipeline in one picture: a constraint graph, MK-POE, and unseen artists on the map.

The artists are simulated. The picture goes to artists.png, or to the path that you give. The
README's is docs/images/pipeline.png. With the extra ``neural``, the network solves the same
constraints for comparison.
"""

import sys
from importlib.util import find_spec

import matplotlib.pyplot as plt

import poe

# Hold out a tenth of the artists, and learn from the answers about the others.
sample = poe.datasets.simulate_artists()
train, test = next(poe.ItemKFold(10).split_answers(sample.answers))
kernels = {name: poe.Kernel(view) for name, view in sample.features.items()}

model = poe.MKPOE(kernels, random_state=0).fit(train)
print(model.solve_report_)
weights = [f"{name} {weight:.2f}" for name, weight in model.kernel_weights_.items()]
print("Kernel weights:", ", ".join(weights))

# The artists that were held out are placed by their features alone.
unseen = sample.truth.index.difference(model.items_)
placed = model.transform({name: view.loc[unseen] for name, view in sample.features.items()})

accuracies = {"MK-POE": model.score(test)}
if find_spec("torch"):
    network = poe.OENN(kernels=kernels, random_state=0).fit(train)
    accuracies["network"] = network.score(test)
for name, accuracy in accuracies.items():
    print(f"Accuracy for {len(unseen)} unseen artists, {name}: {accuracy:.3f}")


# The rest draws the picture.


def label(panel, title, caption):
    panel.suptitle(title, size=14, weight="bold")
    panel.supxlabel(caption, size=10)


def draw_graph(panel):
    graph = train.graph()
    parts = [graph.around(item, max_pairs=9) for item in model.items_]
    poe.plot_graph(max(parts, key=len), panel.subplots())
    caption = f"Part of {len(train):,} simulated answers.\nArrows run from closer to farther."
    label(panel, "1. Answers become a graph", caption)


def draw_fit(panel):
    upper, lower = panel.subplots(2)
    poe.plot_kernel_weights(poe.kernel_importance(kernels, train), upper)
    upper.set(xlabel="", title="Kernel weights, with 95% intervals")

    bars = lower.barh(list(accuracies), list(accuracies.values()), color="0.6")
    lower.bar_label(bars, fmt="%.3f", padding=3)
    lower.set(xlim=(0.5, 1), title="Accuracy for unseen artists", xlabel="Guessing gets 0.5")
    lower.invert_yaxis()

    for ax in (upper, lower):
        ax.title.set_size(10)
        ax.spines[["top", "right"]].set_visible(False)
    gap = model.solve_report_.gap
    caption = f"For these weights, MK-POE is proved\nwithin {gap:.2%} of its optimum."
    label(panel, "2. A convex fit, or a network", caption)


def draw_map(panel):
    # A tag ends with its genre. An artist is coloured by the genre that most of its tags name.
    tags_by_genre = sample.features["tags"].T.groupby(lambda tag: tag.split()[-1]).sum()
    genres = tags_by_genre.idxmax().astype("category").cat.codes
    ax = panel.subplots()

    def scatter(points, artists, **style):
        x, y = points[:, :2].T
        ax.scatter(x, y, c=genres[artists], cmap="Paired", vmin=0, vmax=11, **style)

    scatter(model.embedding_, model.items_, label="judged", s=14, alpha=0.7, linewidth=0)
    scatter(placed, unseen, label="unseen", s=130, marker="*", edgecolor="black", linewidth=0.6)
    ax.set(xticks=[], yticks=[], aspect="equal", adjustable="datalim")
    ax.legend(frameon=False)
    caption = f"Simulated artists, coloured by genre.\nThe first 2 of {model.n_components_} axes."
    label(panel, "3. Unseen items get a place", caption)


figure = plt.figure(figsize=(12, 4.8), layout="constrained")
left, middle, right = figure.subfigures(1, 3, width_ratios=[4, 3.3, 4.7], wspace=0.06)
draw_graph(left)
draw_fit(middle)
draw_map(right)
path = sys.argv[1] if len(sys.argv) > 1 else "artists.png"
poe.save_figure(figure, path, dpi=110)
