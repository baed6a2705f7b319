"""Store examples in a temporary file, so that memory holds only an offset for each."""

import os
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import overload

import orjson

from icdserve.note import Note, Section
from icdserve_training.corpora.corpus import Example, Span
from icdserve_training.corpora.views import ExampleView


class ExampleStore(Sequence[Example]):
    """A sequence of `examples`, backed by an unlinked file in `work_directory`.

    The patient text is deleted however the process exits. Threads and forked processes may read
    concurrently.
    """

    def __init__(self, examples: Iterable[Example], work_directory: Path) -> None:
        work_directory.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=work_directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = array("q", [0])
        for example in examples:
            self._offsets.append(self._offsets[-1] + self._file.write(_serialize_example(example)))
        self._file.flush()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Example]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> ExampleView: ...
    def __getitem__(self, index: int | slice) -> Example | ExampleView:
        if isinstance(index, slice):
            return ExampleView(self)[index]
        position = range(len(self))[index]
        start, end = self._offsets[position : position + 2]
        return _deserialize_example(os.pread(self._file.fileno(), end - start, start))


def _serialize_example(example: Example) -> bytes:
    sections = [(section.text, section.name) for section in example.note.sections]
    spans = list(map(tuple, example.spans))
    metadata = example.patient, example.setting, example.rejected
    return orjson.dumps([example.note.id, sections, example.codes, spans, *metadata])


def _deserialize_example(serialized: bytes) -> Example:
    id, sections, codes, spans, patient, setting, rejected = orjson.loads(serialized)
    return Example(
        Note(tuple(Section(*each) for each in sections), id),
        tuple(codes),
        tuple(Span(code, tuple(map(tuple, ranges)), section) for code, ranges, section in spans),
        patient,
        setting,
        None if rejected is None else tuple(rejected),
    )
