"""Generate or read the notes that a load test sends, and validate the replies."""

import itertools
import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

from icdserve.errors import InputError
from icdserve.note import Note
from icdserve_loadtest.load.config import LoadTestConfig
from icdserve_loadtest.load.stats import OK

_SENTENCES = Path(__file__).with_name("sentences")
# Lengths are log-normal: most notes are a clinic visit's, and a few a long stay's summary.
_MEDIAN_CHARACTERS = {"en": 1500, "zh": 500}
_LOG_LENGTH_SIGMA = 0.9
_GENERATED_NOTE_COUNT = 400
_NUMBER = re.compile(r"\{(\d+)-(\d+)\}")
# Every generated note states hypertension, which is I10, or I11 to I13 with its complications.
_DIAGNOSIS = {"en": "Assessment:\nEssential hypertension.\n", "zh": "出院诊断：\n高血压。\n"}
_EXPECTED = ("I10", "I11", "I12", "I13")
_MAX_USER_NOTES = 10_000
_MAX_USER_CHARACTERS = 30_000_000


@dataclass(frozen=True)
class Sample:
    """A note to send, with its target model and expected codes."""

    note: Note
    model: str
    expected: tuple[str, ...] = ()
    """A code or candidate must start with one of these."""

    def validate_result(self, result: Any, get: Callable[[Any, str], Any]) -> str:
        """Return OK or the failed check's name. `get` reads a field of `result`."""
        if get(result, "error"):
            return "NOTE_REFUSED"
        if get(result, "id") != self.note.id or get(get(result, "model"), "name") != self.model:
            return "WRONG_REPLY"
        codes, sections = get(result, "codes"), self.note.sections
        for code in codes:
            if not 0 < get(code, "probability") <= 1:
                return "WRONG_PROBABILITY"
            for span in get(code, "evidence")[:1]:
                text = sections[get(span, "section")].text
                if text[get(span, "start") : get(span, "end")] != get(span, "text"):
                    return "WRONG_EVIDENCE"
        result_codes = (
            get(code, "code") for code in itertools.chain(codes, get(result, "candidates"))
        )
        if self.expected and not any(code.startswith(self.expected) for code in result_codes):
            return "CODE_MISSING"
        return OK


def load_samples(config: LoadTestConfig, languages: Mapping[str, str]) -> tuple[list[Sample], int]:
    """Return the samples of `config`, and the number of the user's notes that were skipped.

    `languages` maps each served model to its language, the default model first.
    """
    if config.server_model:
        if config.server_model not in languages:
            served = ", ".join(languages)
            raise InputError(f"The server has no model {config.server_model}. It has: {served}.")
        languages = {config.server_model: languages[config.server_model]}
    if config.notes:
        notes, skipped_note_count = _read_user_notes(config)
        return [Sample(note, next(iter(languages))) for note in notes], skipped_note_count
    first_models = {language: model for model, language in reversed(list(languages.items()))}
    samples = [
        Sample(note, first_models[language], _EXPECTED)
        for language in _MEDIAN_CHARACTERS
        if language in first_models
        for note in generate_notes(language)
    ]
    if not samples:
        raise InputError("The test's own notes are in English and Chinese. Give yours in --notes.")
    return samples, 0


def generate_notes(language: str) -> list[Note]:
    """Return deterministic synthetic notes in `language`, one for each quantile of length."""
    blocks = (_SENTENCES / f"{language}.txt").read_text("utf-8").strip().split("\n\n")
    sections = [block.splitlines() for block in blocks]
    generator, notes = random.Random(language), []
    for number in range(_GENERATED_NOTE_COUNT):
        deviations = NormalDist().inv_cdf((number + 0.5) / _GENERATED_NOTE_COUNT)
        length = _MEDIAN_CHARACTERS[language] * math.exp(_LOG_LENGTH_SIGMA * deviations)
        text = _compose_text(sections, length, " " if language == "en" else "", generator)
        notes.append(Note.of(text + _DIAGNOSIS[language], f"{language}-{number}"))
    return notes


def _compose_text(
    sections: Sequence[list[str]], length: float, space: str, generator: random.Random
) -> str:
    """Return about `length` characters of `sections`, each a heading followed by its sentences."""
    pool = [
        (section_index, line)
        for section_index, (_, *lines) in enumerate(sections)
        for line in lines
    ]
    generator.shuffle(pool)
    chosen: dict[int, list[str]] = {}
    for section_index, line in itertools.cycle(pool):
        sentence = _NUMBER.sub(
            lambda ends: str(generator.randint(int(ends[1]), int(ends[2]))), line
        )
        chosen.setdefault(section_index, []).append(sentence)
        if (length := length - len(sentence + space)) <= 0:
            break
    return "".join(
        f"{sections[index][0]}\n{space.join(chosen[index])}\n\n" for index in sorted(chosen)
    )


def _read_user_notes(config: LoadTestConfig) -> tuple[list[Note], int]:
    from icdserve.formats.readers.dispatch import ReaderOptions
    from icdserve.formats.sources import InputSources

    columns = (config.text_column,) if config.text_column else ()
    inputs = InputSources(
        [Path(config.notes)], ReaderOptions(encoding=config.encoding, text_columns=columns)
    )
    notes: list[Note] = []
    errors, characters = [], 0
    for document in itertools.islice(inputs.read_documents(), _MAX_USER_NOTES):
        try:
            if document.error:
                raise InputError(document.error)
            notes.append(Note(document.sections, f"note-{len(notes)}").validate())
        except InputError as error:
            errors.append(str(error))
        if (characters := characters + document.note.characters) > _MAX_USER_CHARACTERS:
            break
    if not notes:
        raise InputError(" ".join([f"{config.notes} has no note that can be sent.", *errors[:1]]))
    return notes, len(errors)
