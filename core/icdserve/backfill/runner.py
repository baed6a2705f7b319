"""Run one `icdserve code` job.

1. Check the inputs and the output, before anything is loaded or written.
2. Stream the notes, select this shard's, and skip those that an earlier run has written.
3. Send batches to the workers, and write their output in the order of the input.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from icdserve.backfill.batches import (
    MAX_REPORTED_FAILURES,
    BatchCounts,
    BatchDigests,
    Fingerprint,
    Shard,
    split_into_batches,
)
from icdserve.backfill.checkpoint import Checkpoint, get_checkpoint_path
from icdserve.backfill.output import FileOutput, OutputRestoredError, StreamOutput, open_file_output
from icdserve.backfill.workers import Workers
from icdserve.errors import InputError
from icdserve.formats.document import Document
from icdserve.formats.encounter_groups import group_by_encounter
from icdserve.formats.readers.dispatch import NO_NOTES
from icdserve.formats.sources import STDIN, InputSources
from icdserve.formats.writers.snippets import sanitize_for_terminal
from icdserve.formats.writers.writer import Writer
from icdserve.note import Options


@dataclass(frozen=True, slots=True)
class Job:
    """The inputs, options and output of a run. Without `out`, results go to standard output."""

    inputs: InputSources
    writer: Writer
    options: Options = field(default_factory=Options)
    shard: Shard = field(default_factory=Shard)
    out: Path | None = None
    restart: bool = False
    by_encounter: bool = False


@dataclass(slots=True)
class Summary:
    """The outcome of a job."""

    counts: BatchCounts = field(default_factory=BatchCounts)
    """For the whole output, including what earlier runs wrote."""
    resumed_count: int = 0
    partly_read_count: int = 0
    """Notes that were coded without some part of their input."""
    failures: list[str] = field(default_factory=list)
    """Messages for the first few notes that failed in this run."""
    input_errors: list[str] = field(default_factory=list)
    """Messages for the first few files or sheets that were not read whole."""


def run_job(
    job: Job, workers: Workers, report: Callable[[BatchCounts], None] = lambda _: None
) -> Summary:
    """Code the notes of `job` on `workers`, calling `report` with the totals after each batch."""
    _check_output(job)
    summary = Summary()
    documents = _read_shard(job, summary)
    with _open_output(job, workers.get_model_identity()) as output:
        fingerprint = Fingerprint(islice(documents, output.checkpoint.tally.notes))
        if output.checkpoint.tally.notes and str(fingerprint) != output.checkpoint.notes_digest:
            assert isinstance(output, FileOutput)
            _check_is_repaired_input(job, output.checkpoint)
            output.rewind()
            documents = _read_shard(job, summary := Summary())
            fingerprint = Fingerprint(islice(documents, output.checkpoint.tally.notes))
        summary.counts = output.checkpoint.tally
        summary.resumed_count = summary.counts.notes
        # Workers read ahead, so each batch's digests are queued until its output arrives.
        pending_digests: deque[BatchDigests] = deque()

        def generate_batches() -> Iterator[list[Document]]:
            for batch in split_into_batches(documents):
                for document in batch:
                    fingerprint.add(document)
                last_read = [document for document in batch if not document.error][-1:]
                last_digest = str(Fingerprint(last_read)) if last_read else ""
                pending_digests.append(BatchDigests(str(fingerprint), last_digest))
                yield batch

        for chunk in workers.code_batches(generate_batches(), job.options, job.writer):
            output.write(chunk, pending_digests.popleft())
            summary.failures = (summary.failures + chunk.failures)[:MAX_REPORTED_FAILURES]
            report(summary.counts)
        try:
            output.finish(is_input_complete=not summary.input_errors)
        except OutputRestoredError as error:
            cause = (summary.input_errors + summary.failures)[:1]
            raise InputError(sanitize_for_terminal(" ".join([*cause, str(error)]))) from None
    return summary


def _read_shard(job: Job, summary: Summary) -> Iterator[Document]:
    """Return the documents of the job's shard; reading them records input errors in `summary`."""
    documents = job.inputs.read_documents(_is_output)
    if (first := next(documents, None)) is None:
        raise InputError(NO_NOTES)

    def record(document: Document) -> Document:
        summary.partly_read_count += bool(document.warnings and not document.error)
        if document.is_input_incomplete and len(summary.input_errors) < MAX_REPORTED_FAILURES:
            summary.input_errors.append(f"{document.id}: {document.error}")
        return document

    selected = job.shard.select(chain([first], documents), job.by_encounter)
    return map(record, group_by_encounter(selected) if job.by_encounter else selected)


def _check_is_repaired_input(job: Job, checkpoint: Checkpoint) -> None:
    """Raise `InputError` unless the input is that of `checkpoint`, with failed notes repaired.

    It is if it has the same notes before the first failure, and still has the last note read.
    """
    if job.inputs.is_rereadable and (start := checkpoint.before_first_failure):
        prefix = Fingerprint(islice(_read_shard(job, Summary()), start.tally.notes))
        whole_job = replace(job, shard=Shard())
        digests = (str(Fingerprint([each])) for each in _read_shard(whole_job, Summary()))
        is_same_prefix = not start.tally.notes or str(prefix) == start.notes_digest
        if is_same_prefix and checkpoint.last_read_digest in digests:
            return
    raise InputError(
        f"{job.out} holds the results of other notes than these. "
        "Name another file, or pass --restart to replace it."
    )


def _check_output(job: Job) -> None:
    paths = [path for path in job.inputs.paths if path != STDIN]
    if job.out is None:
        if any(path.is_file() and _is_stdout(path) for path in paths):
            raise InputError("The output is redirected into an input. Name another file.")
        return
    if job.out.is_dir():
        raise InputError(f"{job.out} is a directory; --out names a file.")
    if job.out.suffix.lower() in (".gz", ".xlsx", ".xls", ".parquet", ".zip"):
        raise InputError(f"--out cannot write {job.out.suffix}. Name a .jsonl, .csv or .json file.")
    if job.out.is_file() and any(job.out.samefile(path) for path in paths):
        raise InputError(f"{job.out} is an input, and is never overwritten. Name another file.")


def _is_output(path: Path) -> bool:
    """Return whether `path` holds the results of this run or of another, such as a shard."""
    return get_checkpoint_path(path).exists() or _is_stdout(path)


def _is_stdout(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    except OSError:
        return False


def _is_descriptor(path: Path) -> bool:
    return path == Path("/dev/stdout") or path.parent == Path("/dev/fd")


@contextmanager
def _open_output(job: Job, model: str) -> Iterator[StreamOutput]:
    envelope = job.writer.envelope
    if job.out is None:
        yield StreamOutput(sys.stdout.buffer, envelope)
    elif job.out.exists() and (not job.out.is_file() or _is_descriptor(job.out)):
        with job.out.open("ab") as stream:  # A pipe or a device, with nothing to resume.
            yield StreamOutput(stream, envelope)
    else:
        if job.writer.format == "csv":
            # Without a byte order mark, Excel garbles every name that is not ASCII.
            envelope = envelope._replace(
                opening=f"\ufeff{envelope.opening}", when_empty=f"\ufeff{envelope.when_empty}"
            )
        settings = {
            "model": model,
            "--format": job.writer.format + " --by-encounter" * job.by_encounter,
            "--shard": f"{job.shard.number}/{job.shard.total}",
            "--setting": job.options.setting or "outpatient",
            "--top": str(job.options.top),
            "--service-date": str(job.options.service_date),
        }
        with open_file_output(job.out, envelope, settings, job.restart) as output:
            yield output
