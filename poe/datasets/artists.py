"""A simulated survey of musical artists, modelled on aset400."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import softmax

from poe.datasets.simulation import Sample, simulate_answers

_GENRES = [
    "blues",
    "country",
    "disco",
    "folk",
    "funk",
    "jazz",
    "metal",
    "pop",
    "punk",
    "rap",
    "reggae",
    "soul",
]
_MOODS = "acoustic bright brooding danceable dreamy gentle heavy lush playful raw retro sparse"
_FILLER = (
    "album band career city debut drummer festival formed label radio record single studio toured"
)


def simulate_artists(random_state: Any = 0) -> Sample:
    """Simulate a study of 412 invented artists, with 16,000 noisy answers.

    Parameters
    ----------
    random_state : int or None

    Returns
    -------
    Sample
        Its features are ``tags``, which say much about the true map, and ``biographies``, which say less.

    Examples
    --------
    >>> sample = simulate_artists()
    >>> sample.answers, list(sample.features)
    (<Comparisons: 16,000 rows on 412 items>, ['tags', 'biographies'])
    """
    rng = np.random.default_rng(random_state)
    centres = rng.normal(size=(len(_GENRES), 5))
    genre = rng.integers(len(_GENRES), size=412)
    points = centres[genre] + 0.6 * rng.normal(size=(412, 5))
    items = pd.Index([f"artist{number + 1:03}" for number in range(412)], name="item")

    # A word has a place in the same space, and is likelier to be used for artists near it.
    words = np.array(_GENRES + [f"{mood} {style}" for style in _GENRES for mood in _MOODS.split()])
    places = np.vstack(
        [
            centres,
            centres.repeat(len(_MOODS.split()), axis=0)
            + np.tile(0.7 * rng.normal(size=(12, 5)), (12, 1)),
        ]
    )
    nearness = -cdist(points, places)
    tags = np.array(
        [rng.multinomial(rng.integers(6, 30), odds) for odds in softmax(2.0 * nearness, axis=1)]
    )
    biographies = [
        f"A {rng.choice(words, p=odds)} act with roots in {rng.choice(words, p=odds)} and {rng.choice(words, p=odds)}. "
        f"{' '.join(rng.choice(_FILLER.split(), 10)).capitalize()}."
        for odds in softmax(1.5 * nearness, axis=1)
    ]
    truth = pd.DataFrame(points, items, [f"x{axis + 1}" for axis in range(5)])
    answers = simulate_answers(truth, 16_000, noise=0.35, n_raters=200, random_state=rng)
    features = {
        "tags": pd.DataFrame(tags, items, words),
        "biographies": pd.Series(biographies, items, name="text"),
    }
    return Sample(answers, truth, features)
