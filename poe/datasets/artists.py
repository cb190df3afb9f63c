"""A simulated survey of musical artists, modelled on aset400."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import softmax

from poe.datasets.simulation import Sample, simulate_answers

_N_ARTISTS = 412
_DIMENSION = 5
_GENRES = "blues country disco folk funk jazz metal pop punk rap reggae soul"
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
        Its features are ``tags``, which say much about the true map, and ``biographies``, which
        say less.

    Examples
    --------
    >>> sample = simulate_artists()
    >>> sample.answers, list(sample.features)
    (<Comparisons: 16,000 rows on 412 items>, ['tags', 'biographies'])
    """
    rng = np.random.default_rng(random_state)
    genres = _GENRES.split()
    moods = _MOODS.split()
    genre_points = rng.normal(size=(len(genres), _DIMENSION))
    genre_of = rng.integers(len(genres), size=_N_ARTISTS)
    points = genre_points[genre_of] + 0.6 * rng.normal(size=(_N_ARTISTS, _DIMENSION))
    items = pd.Index([f"artist{number + 1:03}" for number in range(_N_ARTISTS)], name="item")

    # A word is a genre, or a genre moved by a mood. It is likelier to be used for artists near it.
    words = np.array(genres + [f"{mood} {genre}" for genre in genres for mood in moods])
    mood_shifts = 0.7 * rng.normal(size=(len(moods), _DIMENSION))
    word_points = np.vstack([genre_points, *(point + mood_shifts for point in genre_points)])
    nearness = -cdist(points, word_points)
    tags = [_tag_counts(chances, rng) for chances in softmax(2.0 * nearness, axis=1)]
    biographies = [_biography(words, chances, rng) for chances in softmax(1.5 * nearness, axis=1)]

    truth = pd.DataFrame(points, items, [f"x{axis + 1}" for axis in range(_DIMENSION)])
    answers = simulate_answers(truth, 16_000, noise=0.35, n_raters=200, random_state=rng)
    features = {
        "tags": pd.DataFrame(np.array(tags), items, words),
        "biographies": pd.Series(biographies, items, name="text"),
    }
    return Sample(answers, truth, features)


def _tag_counts(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    n_tags = rng.integers(6, 30)
    return rng.multinomial(n_tags, chances)


def _biography(words: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> str:
    style, first_root, second_root = (rng.choice(words, p=chances) for _ in range(3))
    filler = " ".join(rng.choice(_FILLER.split(), 10))
    return f"A {style} act with roots in {first_root} and {second_root}. {filler.capitalize()}."
