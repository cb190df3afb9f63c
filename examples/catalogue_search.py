"""From judgments on a few tracks to a search of a whole catalogue.

It also shows what to do again when more judgments arrive. The catalogue and the listeners are
simulated. The listeners hear 4 of the 64 directions of an encoder's vectors.
"""

import numpy as np
import pandas as pd

import poe


def unit_length(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


rng = np.random.default_rng(0)
names = [f"track{number}" for number in range(50_000)]
catalogue = pd.DataFrame(rng.normal(size=(len(names), 64)), index=names)
vectors = catalogue.to_numpy(np.float32)
heard = 8 * catalogue.div(np.linalg.norm(vectors, axis=1), axis=0).iloc[:, :4]


def judgments(tracks, count, seed):
    """Simulated rows of anchor, closer and farther, about a slice of the catalogue."""
    answers = poe.datasets.simulate_answers(heard.iloc[tracks], count, noise=0.3, random_state=seed)
    return answers.to_frame()[["i", "j", "l"]].to_numpy()


def learn(answers, path):
    """Fit a model, and save its metric. It needs only the vectors of the judged tracks."""
    judged = catalogue.loc[np.unique(answers)]
    model = poe.OrdinalEmbedding(kernels={"audio": poe.Kernel(judged, "cosine")}, random_state=0)
    model.fit(answers)
    model.to_linear().save(path)
    return model


def embed(path, vectors):
    """This and `search` are the whole service. They need numpy, and not poe."""
    with np.load(path) as metric:
        if metric["normalize"]:
            vectors = unit_length(vectors)
        return vectors @ metric["weights"] + metric["bias"]


def search(points, query, count=5):
    """The positions of the points nearest to the query.

    An index such as FAISS's or pgvector's does the same. Choose its Euclidean (L2) distance, and
    not the cosine.
    """
    squared_distances = np.sum((points - query) ** 2, axis=1)
    return np.argsort(squared_distances)[:count]


def accuracy(points, answers):
    """The share of the answers that the points agree with."""
    anchor, closer, farther = (points[catalogue.index.get_indexer(tracks)] for tracks in answers.T)
    near = np.linalg.norm(anchor - closer, axis=1)
    far = np.linalg.norm(anchor - farther, axis=1)
    return np.mean(near < far)


def report(title, points, test):
    nearest = search(points, query=points[-1])[1:]  # The first is the track itself.
    print(f"{title}: accuracy {accuracy(points, test):.3f} on unjudged tracks.")
    print(f"  Nearest to {names[-1]}: {', '.join(catalogue.index[nearest])}")


test = judgments(slice(10_000, 12_000), 5000, seed=0)
report("The encoder alone", unit_length(vectors), test)

first_batch = judgments(slice(0, 150), 800, seed=1)
learn(first_batch, "metric-1.npz")
report("After 800 judgments", embed("metric-1.npz", vectors), test)

# With more judgments, fit again on all of them, and map the whole catalogue again. The encoder's
# vectors stay. The new axes are not the old ones, so switch the index and the queries together.
second_batch = judgments(slice(100, 500), 3000, seed=2)
model = learn(np.vstack([first_batch, second_batch]), "metric-2.npz")
report("After 3,800 judgments", embed("metric-2.npz", vectors), test)

# Without an index, the model searches a catalogue itself, by the same distances.
last_track = catalogue.iloc[-1:]
print(model.neighbors_of({"audio": last_track}, count=3, among={"audio": catalogue}))
