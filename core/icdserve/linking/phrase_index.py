"""Nearest-neighbor search among a code set's names and synonyms, by an inverted file index."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icdserve.linking.span_encoder import (
    BUCKET_COUNT,
    DIMENSIONS,
    INT8_SCALE,
    NgramBags,
    SpanEncoder,
    compute_idf,
    hash_ngrams,
)
from icdserve.utils.jit import Array, as_readonly_array, jit, jit_inline

NEIGHBOR_COUNT = 6
"""Distinct codes returned for each span."""
# Columns of Neighbors.measures. A coverage is the idf-weighted fraction of shared n-grams.
COSINE, SPAN_COVERAGE, PHRASE_COVERAGE, SOURCE = range(4)
NEIGHBOR_MEASURE_COUNT = 4

_PHRASES_PER_CLUSTER = 120
_PROBED_CLUSTERS = 12
_KMEANS_ITERATIONS = 4


class Neighbors(NamedTuple):
    codes: Array
    """int32 [spans, NEIGHBOR_COUNT] by descending cosine; -1 where there are fewer."""
    measures: Array
    """float32 [spans, NEIGHBOR_COUNT, NEIGHBOR_MEASURE_COUNT], of each code's nearest phrase."""


class PhraseIndex(NamedTuple):
    """Phrases in cluster order. The first two fields are the `SpanEncoder`."""

    table: Array
    scales: Array
    idf: Array
    centroids: Array
    cluster_offsets: Array
    vectors: Array
    codes: Array
    sources: Array
    """Each phrase's `lexicon.Source`."""
    bag_offsets: Array
    bag_buckets: Array

    def find_neighbors(self, texts: Sequence[str]) -> Neighbors:
        """Return the codes whose phrases are nearest to each of `texts`."""
        bags = hash_ngrams(texts)
        return _search(self, SpanEncoder(self.table, self.scales).encode(bags), bags)


def build_phrase_index(
    phrases: Sequence[tuple[str, int, int]], encoder: SpanEncoder | None
) -> PhraseIndex:
    """Index (text, code index, source) triples. With no `encoder`, use tf-idf."""
    from scipy.sparse import csr_array

    texts, codes, sources = zip(*phrases, strict=True)
    bags = hash_ngrams(texts)
    idf = compute_idf(bags)
    encoder = encoder or SpanEncoder.create_untrained(idf)
    vectors = encoder.encode(bags)
    centroids, clusters = _cluster_vectors(vectors.astype(np.float32))
    order = np.argsort(clusters, kind="stable")
    shape = len(texts), BUCKET_COUNT
    sorted_bags = csr_array((np.ones(len(bags.buckets), bool), *reversed(bags)), shape)[order]
    return PhraseIndex(
        encoder.table,
        encoder.scales,
        idf,
        as_readonly_array(np.rint(centroids * INT8_SCALE), np.int8),
        as_readonly_array(clusters[order].searchsorted(np.arange(len(centroids) + 1)), np.int32),
        as_readonly_array(vectors[order]),
        as_readonly_array(np.array(codes)[order], np.int32),
        as_readonly_array(np.array(sources)[order], np.uint8),
        as_readonly_array(sorted_bags.indptr, np.int32),
        as_readonly_array(sorted_bags.indices, np.uint16),
    )


def _cluster_vectors(vectors: Array) -> tuple[Array, Array]:
    """Return unit centroids and each vector's cluster, by spherical k-means."""
    from scipy.sparse import csr_array

    count = len(vectors)
    centroids = vectors[::_PHRASES_PER_CLUSTER] / INT8_SCALE
    for _ in range(_KMEANS_ITERATIONS):
        blocks = np.array_split(vectors, count // 2048 + 1)
        clusters = np.concatenate([(block @ centroids.T).argmax(1) for block in blocks])
        members = np.ones(count, np.float32), (clusters, np.arange(count))
        centroids = csr_array(members, (len(centroids), count)) @ vectors
        centroids /= np.linalg.norm(centroids, axis=1, keepdims=True).clip(1e-9)
    return centroids, clusters


@jit_inline
def _dot(rows: Array, row: int, query: Array) -> int:
    total = np.int32(0)
    for column in range(DIMENSIONS):
        total = np.int32(total + np.int32(rows[row, column]) * np.int32(query[column]))
    return total  # type: ignore[return-value]


@jit_inline
def _insert_best(keys: Array, scores: Array, rows: Array, key: int, score: int, row: int) -> None:
    """Keep the highest `scores` in descending order, with at most one entry for each key."""
    slot = 0
    while slot < len(keys) - 1 and keys[slot] != key:
        slot += 1
    if score > scores[slot]:
        while slot and scores[slot - 1] < score:
            keys[slot], scores[slot], rows[slot] = keys[slot - 1], scores[slot - 1], rows[slot - 1]
            slot -= 1
        keys[slot], scores[slot], rows[slot] = key, score, row


@jit_inline
def _compute_coverage(idf: Array, buckets: Array, others: Array) -> float:
    shared, total = 0.0, 1e-9
    for bucket in buckets:
        is_shared = False
        for other in others:
            is_shared |= other == bucket
        total += idf[bucket]
        shared += idf[bucket] * is_shared
    return shared / total


@jit
def _search(index: PhraseIndex, queries: Array, bags: NgramBags) -> Neighbors:
    codes = np.full((len(queries), NEIGHBOR_COUNT), -1, np.int32)
    measures = np.zeros((len(queries), NEIGHBOR_COUNT, NEIGHBOR_MEASURE_COUNT), np.float32)
    centroids, vectors = index.centroids, index.vectors
    for span in range(len(queries)):
        query, best_codes = queries[span], codes[span]
        clusters = np.full(_PROBED_CLUSTERS, -1, np.int32)
        scores = np.full(_PROBED_CLUSTERS, -(1 << 30), np.int32)
        rows = np.zeros(_PROBED_CLUSTERS, np.int32)
        for cluster in range(len(centroids)):
            score = _dot(centroids, cluster, query)
            if score > scores[-1]:
                _insert_best(clusters, scores, rows, cluster, score, cluster)
        scores.fill(0)
        for cluster in clusters[: len(centroids)]:
            for row in range(index.cluster_offsets[cluster], index.cluster_offsets[cluster + 1]):
                score = _dot(vectors, row, query)
                if score > scores[NEIGHBOR_COUNT - 1]:
                    _insert_best(best_codes, scores, rows, index.codes[row], score, row)
        span_bag = bags.buckets[bags.offsets[span] : bags.offsets[span + 1]]
        for rank in range(NEIGHBOR_COUNT):
            if best_codes[rank] >= 0:
                row = rows[rank]
                bag = index.bag_buckets[index.bag_offsets[row] : index.bag_offsets[row + 1]]
                measures[span, rank, COSINE] = scores[rank] / INT8_SCALE**2
                measures[span, rank, SPAN_COVERAGE] = _compute_coverage(index.idf, span_bag, bag)
                measures[span, rank, PHRASE_COVERAGE] = _compute_coverage(index.idf, bag, span_bag)
                measures[span, rank, SOURCE] = index.sources[row]
    return Neighbors(codes, measures)
