"""Telling which of several labelled sets of vectors a new one clearly belongs to.

Embedders differ widely in how similar they make unrelated texts: near 0 for some, and over 0.7 for
others. So that level is taken from the examples, and all else is measured from it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_UNRELATED_SHARE = 0.05  # of the pairs of examples
_HIGHEST_UNRELATED = 0.9
_THRESHOLD = 0.28  # of the way from unrelated to identical
_NEAREST = 3
_SMOOTHING = 0.5


class ExampleClassifier:
    """Kernel ridge regression, which gives each label a score of about 0 to 1.

    A match is clear if the best label leads by `margin`, and its nearest examples have a mean
    cosine similarity of `threshold`.
    """

    def __init__(
        self,
        examples: Mapping[str, Sequence[Sequence[float]]],
        threshold: float | None,
        margin: float,
    ) -> None:
        self._labels = list(examples)
        self._vectors = _normalized([vector for each in examples.values() for vector in each])
        self._owners = np.repeat(range(len(examples)), list(map(len, examples.values())))
        similarities = self._vectors @ self._vectors.T
        pairs = similarities[np.triu_indices_from(similarities, 1)]
        unrelated = float(np.quantile(pairs, _UNRELATED_SHARE)) if pairs.size else 0
        spread = 1 - min(unrelated, _HIGHEST_UNRELATED)
        self._threshold = 1 - (1 - _THRESHOLD) * spread if threshold is None else threshold
        self._margin = margin
        self._weights = np.linalg.solve(
            similarities + _SMOOTHING * spread * np.eye(len(similarities)),
            np.eye(len(examples))[self._owners],
        )

    def match(self, vector: Sequence[float]) -> str | None:
        similarities = self._vectors @ _normalized([vector])[0]
        scores = similarities @ self._weights
        best = int(scores.argmax())
        lead = scores[best] - max(np.delete(scores, best), default=0)
        nearest = np.sort(similarities[self._owners == best])[-_NEAREST:]
        is_clear = lead >= self._margin and nearest.mean() >= self._threshold
        return self._labels[best] if is_clear else None


def _normalized(vectors: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    rows = np.array(vectors, np.float64)
    if rows.ndim != 2 or not (rows.size and np.isfinite(rows).all()):
        raise ValueError("its vectors must be lists of finite numbers")
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    normalized: NDArray[np.float64] = rows / np.where(lengths, lengths, 1)
    return normalized
