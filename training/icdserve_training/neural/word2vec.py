"""Train word2vec vectors: skip-gram with negative sampling (Mikolov et al. 2013)."""

from collections.abc import Iterable, Iterator

import numpy as np

from icdserve.utils.jit import Array, jit, jit_inline

_MAX_WINDOW = 5
_NEGATIVE_COUNT = 5
_SUBSAMPLING_THRESHOLD = 1e-3
_NOISE_EXPONENT = 0.75
_NOISE_TABLE_SIZE = 1 << 20
_INITIAL_LEARNING_RATE = 0.025
_FINAL_LEARNING_RATE = 0.0001
_RANDOM_RANGE = 1 << 31


def train_word2vec(
    sentences: Iterable[list[str]], words: list[str], dimension: int, epochs: int, seed: int
) -> Array:
    """Return centred unit vectors for `words`, of shape [len(words), dimension].

    `sentences` is iterated `epochs + 1` times, one sentence at a time, so memory does not depend
    on its length. Tokens outside `words` are skipped, and a word that never occurs gets a random
    vector. Training runs on one thread, so that the same `seed` gives the same vectors.
    """
    word_ids = {word: index for index, word in enumerate(words)}

    def encode_sentences() -> Iterator[Array]:
        for sentence in sentences:
            yield np.array([word_ids[word] for word in sentence if word in word_ids], np.int32)

    counts = np.zeros(len(words), np.int64)
    for token_ids in encode_sentences():
        np.add.at(counts, token_ids, 1)
    random = np.random.default_rng(seed)
    vectors: Array = random.uniform(-1, 1, (len(words), dimension)).astype(np.float32)
    vectors *= np.where(counts > 0, 1 / dimension, 0.2)[:, None]
    if token_count := int(counts.sum()):
        ratios = _SUBSAMPLING_THRESHOLD * token_count / np.maximum(counts, 1)
        keep_probabilities = np.sqrt(ratios) + ratios
        noise_table = _build_noise_table(counts)
        context_vectors = np.zeros_like(vectors)
        random_state = random.integers(2**63, size=1, dtype=np.uint64)
        decay_per_token = (_INITIAL_LEARNING_RATE - _FINAL_LEARNING_RATE) / (epochs * token_count)
        learning_rate = _INITIAL_LEARNING_RATE
        for _ in range(epochs):
            for token_ids in encode_sentences():
                _train_sentence(
                    _subsample(token_ids, keep_probabilities, random_state),
                    vectors,
                    context_vectors,
                    noise_table,
                    learning_rate,
                    random_state,
                )
                learning_rate -= decay_per_token * len(token_ids)
    vectors -= vectors.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    return vectors


def _build_noise_table(counts: Array) -> Array:
    """Return word ids, each repeated in proportion to its smoothed frequency in `counts`."""
    cumulative = np.cumsum(counts**_NOISE_EXPONENT)
    quantiles = (np.arange(_NOISE_TABLE_SIZE) + 0.5) * cumulative[-1] / _NOISE_TABLE_SIZE
    return np.asarray(np.searchsorted(cumulative, quantiles), np.int32)


@jit_inline
def _draw_integer(state: Array) -> np.int64:
    """Advance `state`, Knuth's 64-bit linear congruential generator; return its top 31 bits."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(33))


@jit
def _subsample(token_ids: Array, keep_probabilities: Array, random_state: Array) -> Array:
    """Drop frequent tokens at random. Overwrites `token_ids` and returns the part that is kept."""
    kept_count = 0
    for token_id in token_ids:
        if _draw_integer(random_state) < keep_probabilities[token_id] * _RANDOM_RANGE:
            token_ids[kept_count] = token_id
            kept_count += 1
    return token_ids[:kept_count]


@jit
def _train_sentence(
    token_ids: Array,
    vectors: Array,
    context_vectors: Array,
    noise_table: Array,
    learning_rate: float,
    random_state: Array,
) -> None:
    """Take one SGD step for each pair of tokens within a window of random width."""
    dimension = vectors.shape[1]
    update = np.empty(dimension, np.float32)
    for centre, centre_id in enumerate(token_ids):
        width = 1 + int(_draw_integer(random_state)) % _MAX_WINDOW
        for neighbour in range(max(centre - width, 0), min(centre + width + 1, len(token_ids))):
            if neighbour == centre:
                continue
            vector = vectors[token_ids[neighbour]]
            update[:] = 0
            for sample in range(1 + _NEGATIVE_COUNT):
                target_id = centre_id
                if sample:
                    target_id = noise_table[_draw_integer(random_state) % _NOISE_TABLE_SIZE]
                    if target_id == centre_id:
                        continue
                context = context_vectors[target_id]
                probability = 1 / (1 + np.exp(-np.dot(vector, context)))
                step = np.float32(((sample == 0) - probability) * learning_rate)
                for column in range(dimension):
                    update[column] += step * context[column]
                    context[column] += step * vector[column]
            for column in range(dimension):
                vector[column] += update[column]
