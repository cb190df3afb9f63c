"""The whole pipeline in one picture, on simulated artists: a constraint graph, MK-POE, and unseen artists on the map.

The picture goes to artists.png, or to the path that you give. The README's is docs/images/pipeline.png. With the extra
``neural``, the network solves the same constraints for comparison.
"""

import sys
from importlib.util import find_spec

import matplotlib.pyplot as plt

import poe

sample = poe.datasets.simulate_artists()
train, test = next(poe.ItemKFold(10).split_answers(sample.answers))
kernels = {name: poe.Kernel(values) for name, values in sample.features.items()}

model = poe.MKPOE(kernels, random_state=0).fit(train)
print(model.solve_report_)
print(
    "Kernel weights:",
    ", ".join(f"{name} {weight:.2f}" for name, weight in model.kernel_weights_.items()),
)

unseen = sample.truth.index.difference(model.items_)
placed = model.transform({name: values.loc[unseen] for name, values in sample.features.items()})
accuracies = {"MK-POE": model.score(test)}
if find_spec("torch"):
    accuracies["network"] = poe.OENN(kernels=kernels, random_state=0).fit(train).score(test)
for name, accuracy in accuracies.items():
    print(f"Accuracy for {len(unseen)} unseen artists, {name}: {accuracy:.3f}")

figure = plt.figure(figsize=(12, 4.8), layout="constrained")
panels = figure.subfigures(1, 3, width_ratios=[4, 3.3, 4.7], wspace=0.06)
titles = [
    "1. Answers become a graph",
    "2. A convex fit, or a network",
    "3. Unseen items get a place",
]
for panel, title in zip(panels, titles):
    panel.suptitle(title, size=14, weight="bold")

graph = train.graph()
part = max((graph.around(item, max_pairs=9) for item in model.items_), key=len)
poe.plot_graph(part, panels[0].subplots())
panels[0].supxlabel(
    f"Part of {len(train):,} simulated answers.\nArrows run from closer to farther.", size=10
)

weights, scores = panels[1].subplots(2)
poe.plot_kernel_weights(poe.kernel_importance(kernels, train), weights)
weights.set(xlabel="", title="Kernel weights, with 95% intervals")
scores.bar_label(
    scores.barh(list(accuracies), list(accuracies.values()), color="0.6"), fmt="%.3f", padding=3
)
scores.set(xlim=(0.5, 1), title="Accuracy for unseen artists", xlabel="Guessing gets 0.5")
scores.invert_yaxis()
for each in (weights, scores):
    each.title.set_size(10)
    each.spines[["top", "right"]].set_visible(False)
panels[1].supxlabel(
    f"For these weights, MK-POE is proved\nwithin {model.solve_report_.gap:.2%} of its optimum.",
    size=10,
)

# A tag ends with its genre. An artist is coloured by the genre that most of its tags name.
tags = sample.features["tags"]
genres = tags.T.groupby(lambda tag: tag.split()[-1]).sum().idxmax().astype("category")
colours = {"cmap": "Paired", "vmin": 0, "vmax": 11}
ax = panels[2].subplots()
ax.scatter(
    *model.embedding_.T[:2],
    14,
    genres.cat.codes[model.items_],
    alpha=0.7,
    lw=0,
    label="judged",
    **colours,
)
ax.scatter(
    *placed.T[:2],
    130,
    genres.cat.codes[unseen],
    marker="*",
    ec="black",
    lw=0.6,
    label="unseen",
    **colours,
)
ax.set(xticks=[], yticks=[], aspect="equal", adjustable="datalim")
ax.legend(frameon=False)
panels[2].supxlabel(
    f"Simulated artists, coloured by genre.\nThe first 2 of {model.n_components_} axes.", size=10
)
poe.save_figure(figure, sys.argv[1] if len(sys.argv) > 1 else "artists.png", dpi=110)
