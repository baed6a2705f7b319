"""Encode short texts as the normalized sum of their word and character n-gram embeddings."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from icdserve.text.tokenizer import normalize_text
from icdserve.utils.jit import Array, as_readonly_array, jit, jit_inline

BUCKET_COUNT = 1 << 16
DIMENSIONS = 128
INT8_SCALE = 127
_NGRAM_LENGTH = 4
_SPACE = ord(" ")
_FIRST_IDEOGRAPH = 0x3041
_WORD = re.compile(r"[\u3041-\U00033479]|[^\W\d_\u3041-\U00033479]+|\d+")


class NgramBags(NamedTuple):
    """Text i has the hash buckets `buckets[offsets[i]:offsets[i + 1]]`."""

    offsets: Array
    buckets: Array


class SpanEncoder(NamedTuple):
    table: Array
    """int8 [BUCKET_COUNT, DIMENSIONS]"""
    scales: Array
    """float32 [BUCKET_COUNT]: the factor that restores each row of `table`."""

    @classmethod
    def quantize(cls, table: Array) -> Self:
        """Return the encoder for a floating-point `table`."""
        scales = np.abs(table).max(1).clip(1e-9) / INT8_SCALE
        return cls(
            as_readonly_array(np.rint(table / scales[:, None]), np.int8),
            as_readonly_array(scales, np.float32),
        )

    @classmethod
    def create_untrained(cls, idf: Array) -> Self:
        """Return a seeded random projection of tf-idf vectors, given each bucket's `idf`."""
        signs = np.random.default_rng(0).integers(2, size=(BUCKET_COUNT, DIMENSIONS), dtype=np.int8)
        return cls(as_readonly_array(2 * signs - 1), as_readonly_array(idf, np.float32))

    def encode(self, bags: NgramBags) -> Array:
        """Return int8 [texts, DIMENSIONS]: unit vectors, multiplied by INT8_SCALE."""
        return _sum_embeddings(self.table, self.scales, *bags)


def hash_ngrams(texts: Sequence[str]) -> NgramBags:
    """Hash each word, its character 4-grams, and each pair of adjacent ideographs."""
    lines = [f" {' '.join(_WORD.findall(normalize_text(text)))} " for text in texts]
    points = np.frombuffer("".join(lines).encode("utf-32-le"), np.uint32)
    return _hash_lines(points, np.array([len(line) for line in lines], np.int64))


def compute_idf(bags: NgramBags) -> Array:
    """Return each bucket's smoothed inverse frequency among the texts of `bags`."""
    counts = np.bincount(bags.buckets, minlength=BUCKET_COUNT)
    return as_readonly_array(np.log1p(len(bags.offsets) / (counts + 2)), np.float32)


@jit_inline
def _hash_range(points: Array, start: int, stop: int) -> int:
    value: Any = 0x811C9DC5
    for index in range(start, stop):
        value = (value ^ np.int64(points[index])) * 0x01000193 & 0xFFFFFFFF
    return int(value ^ value >> 16) & BUCKET_COUNT - 1


@jit
def _hash_lines(points: Array, line_lengths: Array) -> NgramBags:
    """Hash concatenated lines, in which a space precedes and follows each word."""
    offsets = np.zeros(len(line_lengths) + 1, np.int32)
    buckets = np.empty(len(points), np.uint16)
    count = line_start = 0
    for line in range(len(line_lengths)):
        line_end = line_start + line_lengths[line]
        start = line_start + 1
        for end in range(start + 1, line_end):
            if points[end] != _SPACE:
                continue
            buckets[count] = _hash_range(points, start, end)
            count += 1
            if points[start] < _FIRST_IDEOGRAPH:
                for ngram_start in range(start - 1, end + 2 - _NGRAM_LENGTH):
                    buckets[count] = _hash_range(points, ngram_start, ngram_start + _NGRAM_LENGTH)
                    count += 1
            elif end + 1 < line_end:
                buckets[count] = _hash_range(points, start, end + 2)
                count += 1
            start = end + 1
        offsets[line + 1], line_start = count, line_end
    return NgramBags(offsets, buckets[:count])


@jit
def _sum_embeddings(table: Array, scales: Array, offsets: Array, buckets: Array) -> Array:
    vectors = np.empty((len(offsets) - 1, DIMENSIONS), np.int8)
    total = np.empty(DIMENSIONS, np.float32)
    for text in range(len(vectors)):
        total.fill(0)
        for index in range(offsets[text], offsets[text + 1]):
            row, scale = table[buckets[index]], scales[buckets[index]]
            for column in range(DIMENSIONS):
                total[column] += np.float32(row[column]) * scale
        squared_norm = 1e-12
        for value in total:
            squared_norm += float(value * value)
        factor = INT8_SCALE / np.sqrt(squared_norm)
        for column in range(DIMENSIONS):
            vectors[text, column] = np.rint(total[column] * factor)
    return vectors
