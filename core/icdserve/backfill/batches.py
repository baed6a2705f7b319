"""Split a stream of notes into shards and batches, and code a batch into formatted output."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Protocol, Self

from icdserve.errors import InputError
from icdserve.formats.document import Document, get_reference_value, group_by_options
from icdserve.formats.encounter_groups import build_encounter
from icdserve.formats.writers.writer import Writer
from icdserve.note import NoteLike, Options
from icdserve.note_context import NO_CONTEXT
from icdserve.result import Result

_MAX_BATCH_NOTES = 32
_MAX_BATCH_CHARACTERS = 200_000
MAX_REPORTED_FAILURES = 5


class BatchCoder(Protocol):
    """A `Coder` or a `Client`."""

    def code_batch(self, notes: list[NoteLike], options: Options, /) -> list[Result]: ...

    @property
    def code_encounter(self) -> Callable[..., Result]: ...


class Shard(NamedTuple):
    """Part `number` of `total` parts of the input; `number` counts from 0."""

    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `text` of the form I/N."""
        match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(
                f"The shard is {text!r}; it must be I/N with I from 0 to N-1, as in 0/4 to 3/4."
            )
        return cls(int(match[1]), int(match[2]))

    def select(
        self, documents: Iterable[Document], by_encounter: bool = False
    ) -> Iterator[Document]:
        """Yield every Nth of `documents`, so that shards are even whatever the files' sizes.

        Every shard gets the error of a partly read file, since each may have lost notes in it.
        With `by_encounter`, the hash of a note's encounter selects its shard.
        """
        for index, document in enumerate(documents):
            encounter = get_reference_value(document.encounter) if by_encounter else ""
            key = zlib.crc32(encounter.encode()) if encounter else index
            if key % self.total == self.number or document.is_input_incomplete:
                yield document


@dataclass(slots=True)
class BatchCounts:
    """The numbers of notes, of failed notes and of accepted codes."""

    notes: int = 0
    failed: int = 0
    codes: int = 0

    @property
    def coded(self) -> int:
        """The number of notes without an error."""
        return self.notes - self.failed

    def add(self, other: BatchCounts) -> None:
        """Add the counts of `other`."""
        self.notes += other.notes
        self.failed += other.failed
        self.codes += other.codes


@dataclass(slots=True)
class OutputChunk:
    """The formatted results of one batch."""

    text: str
    counts: BatchCounts
    failures: list[str] = field(default_factory=list)
    """Log messages for the first few notes that failed."""


class BatchDigests(NamedTuple):
    """The fingerprint of all notes up to a batch's end, and of its last one without an error."""

    all_notes: str
    last_read_note: str


class Fingerprint:
    """A running digest of documents, to detect whether a rerun reads the same ones."""

    def __init__(self, documents: Iterable[Document] = ()) -> None:
        self._hash = hashlib.sha256()
        for document in documents:
            self.add(document)

    def add(self, document: Document) -> None:
        """Add the id, metadata and text of `document`."""
        identity = (document.id, document.error, document.subject, document.encounter)
        options = (document.setting, document.service_date)
        sizes = [(section.name, len(section.text)) for section in document.sections]
        self._hash.update(ascii((identity, options, sizes)).encode())
        for section in document.sections:
            self._hash.update(section.text.encode(errors="surrogatepass"))
        if document.context is not NO_CONTEXT or document.procedures:
            self._hash.update(ascii((document.context.to_dict(), document.procedures)).encode())
        for part in document.parts:
            self.add(part)

    def __str__(self) -> str:
        return self._hash.hexdigest()


def split_into_batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Group `documents` into batches of limited count and size."""
    batch: list[Document] = []
    size = 0
    for document in documents:
        batch.append(document)
        size += sum(part.note.characters for part in document.parts or [document])
        if len(batch) == _MAX_BATCH_NOTES or size >= _MAX_BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def code_chunk(
    coder: BatchCoder, options: Options, writer: Writer, batch: list[Document], **keywords: Any
) -> OutputChunk:
    """Code `batch` with `coder` and the default `options`, and format it with `writer`.

    `keywords` are passed to `code_encounter`.
    """
    results = [Result(document.id, error=document.error) for document in batch]
    for group_options, indices in group_by_options(batch, options).items():
        group = [index for index in indices if not (batch[index].error or batch[index].parts)]
        coded = coder.code_batch([batch[index].note for index in group], group_options)
        for index, result in zip(group, coded, strict=True):
            results[index] = result
    for index, document in enumerate(batch):
        if document.parts and not document.error:
            results[index] = _code_encounter(coder, document, asdict(options) | keywords)
    failures = [
        f"{document.location or result.id}: {result.error.removeprefix(f'{document.location}: ')}"
        for document, result in zip(batch, results, strict=True)
        if result.error
    ]
    return OutputChunk(
        writer.format_chunk(zip(batch, results, strict=True)),
        BatchCounts(len(batch), len(failures), sum(len(result.codes) for result in results)),
        failures[:MAX_REPORTED_FAILURES],
    )


def _code_encounter(coder: BatchCoder, group: Document, keywords: dict[str, Any]) -> Result:
    try:
        notes = build_encounter(group).notes
        return coder.code_encounter(notes, group.id, procedures=group.procedures, **keywords)
    except InputError as error:
        return Result(group.id, error=str(error))
