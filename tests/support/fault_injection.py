"""Run `icdserve` with injected faults, which a note triggers through its text or its id."""

import asyncio
import logging
import threading
import warnings
from pathlib import Path

import numpy as np

from icdserve.backbone.engine import OnnxEngine
from icdserve.model.model import Model
from icdserve.rpc import messages
from icdserve.text.vocabulary import FIRST_ROW
from icdserve_cli.main import main
from icdserve_gateway.scheduling.scheduler import BatchScheduler

POISON_TOKEN_COUNT = 13
real_preprocess = Model.preprocess
real_run_jobs = BatchScheduler._run_jobs
real_run_engine = OnnxEngine.run
real_note_from_proto = messages.note_from_proto
real_write_result = messages.write_result


def raise_error(value):
    raise ValueError(value)


def preprocess_or_crash(self, note, *arguments, **options):
    """For a note that starts with CRASH-MATCHING, quote it in a log, a warning and exceptions."""
    text = note.sections[0].text
    if text.startswith("CRASH-MATCHING"):
        logging.getLogger("library").error("failed on %s", text, exc_info=ValueError(text))
        warnings.warn(text, stacklevel=1)
        threading.Thread(target=raise_error, args=[text]).start()
        raise_error(text)
    return real_preprocess(self, note, *arguments, **options)


async def block_then_run_jobs(self, version, jobs, queue):
    """For a note "HOLD PATH", create that file and block the queue's task until it is removed."""
    for job in jobs:
        command, _, arguments = job.note.sections[0].text.partition(" ")
        if command == "HOLD":
            gate = Path(arguments.split()[0])
            gate.touch()
            while gate.exists():
                await asyncio.sleep(0.01)
    await real_run_jobs(self, version, jobs, queue)


def run_engine_or_crash(self, batch):
    """Fail a batch that has a note of one known word, repeated POISON_TOKEN_COUNT times."""
    repeats = [np.count_nonzero(row == row[0]) for row in batch.tokens if row[0] >= FIRST_ROW]
    if POISON_TOKEN_COUNT in repeats:
        raise_error("the backbone")
    return real_run_engine(self, batch)


def parse_note_or_crash(message):
    note = real_note_from_proto(message)
    return raise_error(note) if note.id.startswith("CRASH-READING") else note


def write_result_or_crash(result, into):
    if result.id.startswith("CRASH-WRITING") and not result.error:
        raise_error(result)
    real_write_result(result, into)


Model.preprocess = preprocess_or_crash
BatchScheduler._run_jobs = block_then_run_jobs
OnnxEngine.run = run_engine_or_crash
messages.note_from_proto = parse_note_or_crash
messages.write_result = write_result_or_crash
main()
