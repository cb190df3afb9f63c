"""From judgments on a few tracks to a search of a whole catalogue, and what to redo when more judgments arrive.

The catalogue and the listeners are simulated. The listeners hear 4 of the 64 directions of an encoder's vectors.
"""

import numpy as np
import pandas as pd

import poe

rng = np.random.default_rng(0)
catalogue = pd.DataFrame(
    rng.normal(size=(50_000, 64)), [f"track{number}" for number in range(50_000)]
)
vectors = catalogue.to_numpy(np.float32)
heard = catalogue.div(np.linalg.norm(vectors, axis=1), axis=0).iloc[:, :4] * 8


def judgments(tracks, count, seed):
    """Rows of anchor, closer and farther."""
    answers = poe.datasets.simulate_answers(heard.iloc[tracks], count, noise=0.3, random_state=seed)
    return answers.to_frame()[["i", "j", "l"]].to_numpy()


def learn(answers, path):
    """The model needs the vectors of the judged tracks alone."""
    kernels = {"audio": poe.Kernel(catalogue.loc[np.unique(answers)], "cosine")}
    model = poe.OrdinalEmbedding(kernels=kernels, random_state=0).fit(answers)
    model.to_linear().save(path)
    return model


def embed(path, rows):
    """This and `search` are the whole service. They need numpy, and not poe."""
    with np.load(path) as metric:
        if metric["normalize"]:
            rows = rows / np.linalg.norm(rows, axis=-1, keepdims=True)
        return rows @ metric["weights"] + metric["bias"]


def search(index, query, count=5):
    """An index such as FAISS's or pgvector's does the same. Choose its Euclidean (L2) distance, and not the cosine."""
    return np.argsort(np.sum((index - query) ** 2, axis=1))[:count]


def report(title, index):
    anchor, closer, farther = index[catalogue.index.get_indexer(unjudged.ravel()).reshape(-1, 3).T]
    accuracy = np.mean(np.sum((anchor - closer) ** 2 - (anchor - farther) ** 2, axis=1) < 0)
    nearest = catalogue.index[search(index, index[-1])[1:]].tolist()
    print(
        f"{title}: accuracy {accuracy:.3f} on unjudged tracks. Nearest to {catalogue.index[-1]}: {nearest}"
    )


unjudged = judgments(slice(10_000, 12_000), 5000, seed=0)
report("The encoder alone", vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

first = judgments(slice(0, 150), 800, seed=1)
learn(first, "metric-1.npz")
report("After 800 judgments", embed("metric-1.npz", vectors))

# With more judgments: fit again on all of them, export, and map the whole catalogue again. The encoder's vectors stay.
# The new axes are not the old ones, so switch the index and the queries to the new file together.
model = learn(np.vstack([first, judgments(slice(100, 500), 3000, seed=2)]), "metric-2.npz")
report("After 3,800 judgments", embed("metric-2.npz", vectors))

# Without an index, the model searches a catalogue itself, by the same distances.
print(model.neighbors_of({"audio": catalogue.iloc[-1:]}, count=3, among={"audio": catalogue}))
