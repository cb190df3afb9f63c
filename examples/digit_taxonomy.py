"""Learn a space from a tree of labels, on scikit-learn's handwritten digits.

The model is MK-POE with diagonal matrices, which is a linear program. The map goes to digits.png.
"""

import numpy as np
from sklearn.datasets import load_digits

import poe

SHAPES = {
    0: "looped",
    6: "looped",
    8: "looped",
    1: "straight",
    7: "straight",
    2: "curved",
    3: "curved",
}

digits = load_digits()
chosen = np.flatnonzero(np.isin(digits.target, list(SHAPES)))[:150]
images = digits.images[chosen]
labels = digits.target[chosen]

# An image is closest to those of its own digit, and next closest to those of the same shape.
taxonomy = {item: (SHAPES[digit], digit) for item, digit in enumerate(labels)}
answers = poe.Comparisons.from_taxonomy(taxonomy, max_rows=6000, random_state=0)

kernels = {
    "pixels": poe.Kernel(images.reshape(len(images), -1), "rbf", standardize=False),
    "row sums": poe.Kernel(images.sum(axis=2), "chi2"),
    "column sums": poe.Kernel(images.sum(axis=1), "chi2"),
}
model = poe.MKPOE(kernels, diagonal=True, beta=0.5)

# How well does each kernel place images that were held out, before and after learning?
# One deal of the folds is enough for a quick look.
scores = poe.compare_kernels(model, answers, poe.ItemKFold(3), n_repeats=1)
print(scores.round(3))

model.fit(answers)
print(model.solve_report_)
ax = poe.plot_map(model, labels=labels, names=False)
ax.figure.savefig("digits.png")
