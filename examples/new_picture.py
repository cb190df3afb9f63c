"""From a folder of pictures and some answers to the neighbours of a picture that nobody was asked about.

It needs the extra ``pretrained``. With no arguments it uses a simulated study. Or give it ANSWERS FOLDER NEW_PICTURE.
"""

import sys

import poe

if len(sys.argv) > 1:
    answers = poe.read_comparisons(sys.argv[1])
    looks, new = (
        poe.encode_images(sys.argv[2], items=answers.items),
        poe.encode_images([sys.argv[3]]),
    )
else:
    sample = poe.datasets.simulate_objects()
    answers = sample.answers[~sample.answers.to_frame().eq("gloss06-c").any(axis=1).to_numpy()][
        :1000
    ]
    answers = poe.Comparisons.from_quadruplets(answers.items[answers.quadruplets])
    everything = poe.encode_images(sample.images)
    looks, new = everything.drop("gloss06-c"), everything.loc[["gloss06-c"]]

model = poe.OrdinalEmbedding(kernels={"looks": poe.Kernel(looks)}, random_state=0).fit(answers)
print(
    model.neighbors_of({"looks": new}, count=5).to_string(index=False, float_format="{:.3f}".format)
)
