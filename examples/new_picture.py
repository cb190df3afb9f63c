"""From pictures and some answers to the neighbours of a picture that nobody was asked about.

It needs the extra ``pretrained``. With no arguments it uses a simulated study. Or give it
ANSWERS FOLDER NEW_PICTURE.
"""

import sys

import poe

if len(sys.argv) > 1:
    answers_file, folder, new_picture = sys.argv[1:]
    answers = poe.read_comparisons(answers_file)
    known = poe.encode_images(folder, items=answers.items)
    new = poe.encode_images([new_picture])
else:
    # One picture plays the newcomer, so we leave out every answer that names it.
    newcomer = "gloss06-c"
    sample = poe.datasets.simulate_objects()
    rows = sample.answers.items[sample.answers.quadruplets]
    without_newcomer = rows[(rows != newcomer).all(axis=1)]
    answers = poe.Comparisons.from_quadruplets(without_newcomer[:1000])
    vectors = poe.encode_images(sample.images)
    known = vectors.drop(newcomer)
    new = vectors.loc[[newcomer]]

model = poe.OrdinalEmbedding(kernels={"looks": poe.Kernel(known)}, random_state=0).fit(answers)
neighbours = model.neighbors_of({"looks": new}, count=5)
print(neighbours.to_string(index=False, float_format="{:.3f}".format))
