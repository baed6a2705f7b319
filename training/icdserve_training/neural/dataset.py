"""Store training examples on disk, as windows of embedding rows with their n-gram features."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from icdserve.backbone.engine import CANDIDATES, NO_CANDIDATE
from icdserve.utils.jit import Array

_BATCHES_PER_BUCKET = 50


class WindowFeatures(NamedTuple):
    """The inputs of one window: its tokens' embedding `rows`, and its n-gram features."""

    rows: Array
    codes: Array
    """The indices of the matched codes, ascending."""
    values: Array
    """[codes, width]: each code's n-gram logit, or its row of the n-gram matrix."""


class TrainingExample(NamedTuple):
    """One note's windows and label indices."""

    windows: list[WindowFeatures]
    labels: Array
    targets: Array
    """Each label's probability: 1 unless a model gave the label."""


class Batch(NamedTuple):
    """Padded tensors of several examples."""

    tokens: Tensor
    """[windows, length]"""
    notes: Tensor
    """[windows]: each window's note."""
    codes: Tensor
    """[windows, matched codes], ascending, padded with the maximum int64."""
    values: Tensor
    labels: Tensor
    """[notes, labels], padded with -1."""
    targets: Tensor

    def to(self, device: torch.device) -> Batch:
        """Return the batch on `device`."""
        return Batch(*(each.to(device) for each in self))


class WindowDataset:
    """Examples read on demand from `path`; memory holds an offset and a length for each."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets, self.lengths = np.load(path.with_suffix(".npy"))

    @staticmethod
    def write(path: Path, examples: Iterable[TrainingExample]) -> None:
        """Write `examples` to `path`, and their offsets and lengths to its `.npy` sibling."""
        offsets, lengths = array("q"), array("q")
        with path.open("wb") as file:
            for example in examples:
                arrays = [
                    example.labels,
                    example.targets,
                    *(each for window in example.windows for each in window),
                ]
                offsets.append(file.tell())
                lengths.append(max(len(window.rows) for window in example.windows))
                sizes = [len(arrays), example.windows[0].values.shape[1], *(a.size for a in arrays)]
                file.write(np.array(sizes, np.int32).tobytes())
                for each in arrays:
                    file.write(
                        each.astype(np.float32 if each.dtype.kind == "f" else np.int32).tobytes()
                    )
        np.save(path.with_suffix(".npy"), np.array([offsets, lengths], np.int64))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> TrainingExample:
        with self._path.open("rb") as file:
            file.seek(self._offsets[index])
            count, width = np.frombuffer(file.read(8), np.int32).tolist()
            sizes = np.frombuffer(file.read(4 * count), np.int32).tolist()
            labels, targets, *rest = (np.frombuffer(file.read(4 * n), np.int32) for n in sizes)
        windows = [
            WindowFeatures(rows, codes, values.view(np.float32).reshape(-1, width))
            for rows, codes, values in zip(rest[::3], rest[1::3], rest[2::3], strict=True)
        ]
        return TrainingExample(windows, labels, targets.view(np.float32))


def bucket_by_length(lengths: Array, batch_size: int, random: np.random.Generator) -> list[Array]:
    """Return shuffled batches of at most `batch_size` indices, grouped by length."""
    order = random.permutation(len(lengths))
    batches = []
    for start in range(0, len(order), batch_size * _BATCHES_PER_BUCKET):
        bucket = order[start : start + batch_size * _BATCHES_PER_BUCKET]
        bucket = bucket[np.argsort(lengths[bucket], kind="stable")]
        batches += np.array_split(bucket, -(-len(bucket) // batch_size))
    return [batches[index] for index in random.permutation(len(batches))]


def iterate_batches(dataset: WindowDataset, batch_size: int) -> Iterator[Batch]:
    """Yield the examples of `dataset` in order, in batches of `batch_size`."""
    for start in range(0, len(dataset), batch_size):
        yield collate_examples(
            [dataset[index] for index in range(start, min(start + batch_size, len(dataset)))]
        )


def collate_examples(examples: Sequence[TrainingExample]) -> Batch:
    """Pad and stack `examples` into one batch."""
    windows = [window for example in examples for window in example.windows]
    return Batch(
        _pad_and_stack([window.rows for window in windows], 0, np.int64),
        torch.from_numpy(
            np.repeat(np.arange(len(examples)), [len(example.windows) for example in examples])
        ),
        _pad_and_stack(
            [window.codes for window in windows], np.iinfo(np.int64).max, np.int64, CANDIDATES
        ),
        _pad_and_stack([window.values for window in windows], 0, np.float32, CANDIDATES),
        _pad_and_stack([example.labels for example in examples], NO_CANDIDATE, np.int64),
        _pad_and_stack([example.targets for example in examples], 0, np.float32),
    )


def _pad_and_stack(
    arrays: list[Array], fill_value: int, dtype: type, min_length: int = 1
) -> Tensor:
    shape = len(arrays), max(min_length, *map(len, arrays)), *arrays[0].shape[1:]
    stacked: Array = np.full(shape, fill_value, dtype)
    for row, each in zip(stacked, arrays, strict=True):
        row[: len(each)] = each
    return torch.from_numpy(stacked)
