"""Select, filter and split examples without copying their notes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from icdserve.text.tokenizer import tokenize
from icdserve_training.corpora.corpus import Example


class ExampleView(Sequence[Example]):
    """The examples at `indices` in the concatenated `sequences`, mapped by `transform`."""

    def __init__(
        self,
        *sequences: Sequence[Example],
        indices: ArrayLike | None = None,
        transform: Callable[[Example], Example] | None = None,
    ) -> None:
        self._sequences, self._transform = sequences, transform
        all_indices = np.arange(sum(map(len, sequences)))
        self._indices = all_indices if indices is None else np.asarray(indices, np.intp)

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Example]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> ExampleView: ...
    def __getitem__(self, index: int | slice) -> Example | ExampleView:
        if isinstance(index, slice):
            return ExampleView(
                *self._sequences, indices=self._indices[index], transform=self._transform
            )
        position = int(self._indices[index])
        for sequence in self._sequences:
            if position < len(sequence):
                break
            position -= len(sequence)
        return self._transform(sequence[position]) if self._transform else sequence[position]


class _CodeFilter:
    def __init__(self, codes: Collection[str]) -> None:
        self._codes = codes

    def __call__(self, example: Example) -> Example:
        return replace(
            example,
            codes=tuple(code for code in example.codes if code in self._codes),
            spans=tuple(span for span in example.spans if span.code in self._codes),
        )


def filter_examples(
    examples: Sequence[Example], predicate: Callable[[Example], bool]
) -> ExampleView:
    """Return a view of the `examples` for which `predicate` is true."""
    return ExampleView(
        examples, indices=np.flatnonzero(np.fromiter(map(predicate, examples), bool))
    )


def restrict_to_codes(examples: Sequence[Example], codes: Collection[str]) -> ExampleView:
    """Return the `examples` that have any of `codes`, without their other codes."""
    return filter_examples(
        ExampleView(examples, transform=_CodeFilter(codes)), lambda example: bool(example.codes)
    )


def hash_to_unit_interval(example: Example, salt: str) -> float:
    """Hash the patient of `example`, salted with `salt`, to a number in [0, 1)."""
    key = f"{salt}/{example.patient or example.note.id}".encode(errors="replace")
    return int.from_bytes(blake2b(key, digest_size=6).digest()) / 2**48


def split_by_patient(
    examples: Sequence[Example], fraction: float, salt: str = "dev"
) -> tuple[ExampleView, ExampleView]:
    """Return the remaining examples, and those of about `fraction` of the patients.

    The split is by hash, so adding notes moves no patient to the other side.
    """
    held = np.fromiter(
        (hash_to_unit_interval(example, salt) < fraction for example in examples), bool
    )
    return ExampleView(examples, indices=np.flatnonzero(~held)), ExampleView(
        examples, indices=np.flatnonzero(held)
    )


def sample_notes(examples: Sequence[Example], max_tokens: int) -> list[int]:
    """Return indices of `examples` with about `max_tokens` tokens: whole patients, by hash."""
    hashes = np.fromiter((hash_to_unit_interval(example, "ranker") for example in examples), float)
    indices: list[int] = []
    tokens = 0
    for index in np.argsort(hashes, kind="stable").tolist():
        if tokens >= max_tokens and hashes[index] != hashes[indices[-1]]:
            break
        indices.append(index)
        tokens += tokenize([each.text for each in examples[index].note.sections]).size
    return sorted(indices)


def count_codes(examples: Iterable[Example]) -> Counter[str]:
    """Return the number of `examples` that have each code."""
    return Counter(code for example in examples for code in example.codes)


def count_patient_overlap(train: Iterable[Example], held_out: Iterable[Example]) -> int:
    """Return the number of `held_out` notes whose patient also has a note in `train`."""
    seen, held = (
        np.fromiter((hash(example.patient) for example in split if example.patient), np.int64)
        for split in (train, held_out)
    )
    return int(np.isin(held, seen).sum())
