"""The semidefinite and the neural solution side by side, on the simulated study of gloss.

OENN needs the extra ``neural``. The page goes to comparison.html, or to the path that you give.
"""

import sys

import poe

sample = poe.datasets.simulate_objects()
result = poe.compare(sample.answers, ["ordinal", "soft-poe", "oenn"], n_splits=3)
print(result)

# The study is simulated, so each map can also be checked against the points behind the answers.
# The Procrustes distance uses all the axes. It is 0 for the same map, and 1 for an unrelated one.
print()
for name, model in result.models.items():
    distance = poe.align(model, sample.truth).distance
    print(f"Distance from the planted truth, {result.table.label[name]}: {distance:.3f}")

path = sys.argv[1] if len(sys.argv) > 1 else "comparison.html"
poe.write_comparison(result, path)
