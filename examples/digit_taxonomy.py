"""Learn a space from a tree of labels, with the diagonal linear program, on scikit-learn's handwritten digits."""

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
images, labels = digits.images[chosen], digits.target[chosen]

# An image is closer to its own digit than to a digit of the same shape, and closer to that than to any other.
answers = poe.Comparisons.from_taxonomy(
    {item: (SHAPES[digit], digit) for item, digit in enumerate(labels)},
    max_rows=6000,
    random_state=0,
)
kernels = {
    "pixels": poe.Kernel(images.reshape(len(images), -1), "rbf", standardize=False),
    "row sums": poe.Kernel(images.sum(axis=2), "chi2"),
    "column sums": poe.Kernel(images.sum(axis=1), "chi2"),
}
model = poe.MKPOE(kernels, diagonal=True, beta=0.5)
print(poe.compare_kernels(model, answers, poe.ItemKFold(3)).round(3))
print(model.fit(answers).solve_report_)
poe.plot_map(model, labels=labels, names=False).figure.savefig("digits.png")
