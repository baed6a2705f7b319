import random
import tracemalloc

import numpy as np

from icdserve_training.neural.word2vec import train_word2vec

TOPIC_SIZE = 20
TOPICS = [[f"{topic}{n}" for n in range(TOPIC_SIZE)] for topic in ("heart", "lung", "kidney")]
WORDS = [word for topic in TOPICS for word in topic]


class TopicSentences:
    """Generates sentences of one topic each, among stop words that all topics share."""

    def __init__(self, count):
        self._count = count

    def __iter__(self):
        generator = random.Random(0)
        for _ in range(self._count):
            yield generator.choices([*generator.choice(TOPICS), *["the", "of", "and"] * 5], k=20)


def test_words_of_one_topic_are_nearest_neighbours():
    vectors = train_word2vec(TopicSentences(1500), [*WORDS, "the", "of"], 32, epochs=5, seed=0)
    similarities = vectors[: len(WORDS)] @ vectors[: len(WORDS)].T
    neighbours = np.argsort(-similarities)[:, :TOPIC_SIZE]
    topics = np.arange(len(WORDS)) // TOPIC_SIZE
    assert (topics[neighbours] == topics[:, None]).all()


def test_vectors_depend_only_on_the_seed():
    first, repeated, reseeded = (
        train_word2vec(TopicSentences(100), WORDS, 16, epochs=2, seed=seed) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.allclose(first, reseeded)


def test_words_that_never_occur_get_unit_vectors():
    for sentences in ([], [[]], [["gout"]], [["gout", "unknown", "gout"]]):
        vectors = train_word2vec(sentences, ["gout", "asthma", "fever"], 8, epochs=1, seed=0)
        assert vectors.dtype == np.float32
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)


def test_memory_does_not_grow_with_the_corpus():
    class TracedSentences(TopicSentences):
        def __iter__(self):
            tracemalloc.reset_peak()
            yield from super().__iter__()
            self.peak_bytes = tracemalloc.get_traced_memory()[1]

    train_word2vec(TopicSentences(1), WORDS, 8, epochs=1, seed=0)  # Compiles the kernels.
    small, large = TracedSentences(300), TracedSentences(3000)
    tracemalloc.start()
    try:
        for sentences in (small, large):
            train_word2vec(sentences, WORDS, 8, epochs=1, seed=0)
    finally:
        tracemalloc.stop()
    assert large.peak_bytes - small.peak_bytes < 50_000  # The added token ids take 120,000 bytes.
