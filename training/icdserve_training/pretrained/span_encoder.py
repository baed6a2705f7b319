"""Train the span encoder by contrasting phrases of one code with those of other codes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn import functional

from icdserve.linking.span_encoder import (
    BUCKET_COUNT,
    DIMENSIONS,
    SpanEncoder,
    compute_idf,
    hash_ngrams,
)
from icdserve.utils.jit import Array

_BATCH_SIZE = 1024
_SIBLING_RUN = 8
"""Queries are shuffled in runs of this many adjacent codes, which are hard negatives."""
_TEMPERATURE = 0.06
_NGRAM_DROPOUT = 0.15


def train_span_encoder(
    queries: Sequence[tuple[str, str]],
    indexed: Sequence[tuple[str, str]],
    epochs: int,
    learning_rate: float,
) -> SpanEncoder:
    """Return an encoder that puts each (text, code) of `queries` near an `indexed` phrase.

    Training starts from tf-idf, so n-grams that it never updates still match themselves.
    """
    random = np.random.default_rng(0)
    rows_by_code = defaultdict(list)
    for row, (_, code) in enumerate(indexed):
        rows_by_code[code].append(row)
    queries = sorted((each for each in queries if each[1] in rows_by_code), key=lambda q: q[1])
    labels = np.unique([code for _, code in queries], return_inverse=True)[1]
    bags = hash_ngrams([text for text, _ in (*indexed, *queries)])
    shape = len(bags.offsets) - 1, BUCKET_COUNT
    counts = csr_array((np.ones(len(bags.buckets), np.float32), *reversed(bags)), shape)
    initial = SpanEncoder.create_untrained(compute_idf(bags))
    table = torch.tensor(initial.table * initial.scales[:, None] / initial.scales.mean())
    squared_gradients = torch.zeros(BUCKET_COUNT, 1)

    for _ in range(epochs):
        runs = (np.arange(len(queries)) + random.integers(_SIBLING_RUN)) // _SIBLING_RUN
        order = np.argsort(random.permutation(runs[-1] + 1)[runs], kind="stable")
        for batch in np.array_split(order, len(order) // _BATCH_SIZE + 1):
            choices = random.random((len(batch), 2))
            targets = [
                rows[int(choice * len(rows))]
                for index, pair in zip(batch, choices, strict=True)
                for rows in [rows_by_code[queries[index][1]]]
                for choice in pair
            ]
            rows = counts[np.concatenate((batch + len(indexed), targets))]
            rows.data *= random.random(rows.nnz) > _NGRAM_DROPOUT
            sums = torch.from_numpy(rows @ table.numpy()).requires_grad_()
            _compute_loss(sums, labels[batch]).backward()  # type: ignore[no-untyped-call]
            # Adagrad with one accumulator a row, on the rows that the batch used.
            assert sums.grad is not None
            used = np.unique(rows.indices)
            gradient = torch.from_numpy(rows.T.tocsr()[used] @ sums.grad.numpy())
            squared_gradients[used] += gradient.square().sum(1, keepdim=True) / DIMENSIONS
            table[used] -= learning_rate * gradient / (squared_gradients[used].sqrt() + 1e-7)
    return SpanEncoder.quantize(table.numpy())


def _compute_loss(sums: torch.Tensor, labels: Array) -> torch.Tensor:
    """Return the negative log probability that a query's nearest target has its label."""
    vectors = functional.normalize(sums, dim=1)
    similarities = vectors[: len(labels)] @ vectors[len(labels) :].T / _TEMPERATURE
    is_positive = torch.from_numpy(labels[:, None] == labels.repeat(2))
    weights = similarities.exp()
    return (weights.sum(1).log() - (weights * is_positive).sum(1).log()).mean()
