"""Code an encounter in the same two steps as a note, around one call of the backbone.

1. `preprocess_encounter` orders the notes and preprocesses each.
2. An engine runs the backbone on the windows of all notes.
3. `postprocess_encounter` applies to each note the guidelines that read its wording, merges the
   notes' states, and applies the guidelines that relate codes to the merged state.
"""

from dataclasses import dataclass, replace
from itertools import islice
from time import perf_counter
from weakref import WeakKeyDictionary

import numpy as np

from icdserve.backbone.engine import BackboneInputs, BackboneOutputs
from icdserve.claims import add_claim
from icdserve.encounter import Encounter
from icdserve.encounters.concatenation import (
    assign_evidence_to_notes,
    concatenate_notes,
    shift_tokens,
)
from icdserve.encounters.merge import merge_states
from icdserve.encounters.timeline import Timeline, build_timeline
from icdserve.model.model import Model, PreprocessedNote
from icdserve.note import Options
from icdserve.result import Result
from icdserve.rules.code_attributes import STORED_FIELDS, CodeAttributeTable, RuleTables
from icdserve.rules.conventions import Conventions
from icdserve.rules.document import Document, NoteSpan
from icdserve.rules.engine import RuleEngine, build_result
from icdserve.rules.guidelines import ENCOUNTER_GUIDELINES, NOTE_GUIDELINES
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.scoring.merge import compute_logit
from icdserve.utils.yielding import NO_YIELD, Yielder

_plain_engines: WeakKeyDictionary[Model, RuleEngine] = WeakKeyDictionary()


@dataclass(slots=True)
class PreprocessedEncounter:
    """An encounter that awaits the backbone's outputs for its `windows`."""

    encounter: Encounter
    timeline: Timeline
    notes: list[PreprocessedNote]
    windows: list[BackboneInputs]
    timings: dict[str, float]

    @property
    def token_count(self) -> int:
        return sum(note.token_count for note in self.notes)

    @property
    def unknown_count(self) -> int:
        return sum(note.unknown_count for note in self.notes)


def preprocess_encounter(
    model: Model, encounter: Encounter, options: Options, yielder: Yielder = NO_YIELD
) -> PreprocessedEncounter:
    """Validate `encounter`, and preprocess each of its notes with `model`, oldest first."""
    timeline = build_timeline(encounter.validate().notes, options, yielder)
    notes = [model.preprocess(each.note, timeline.options, yielder) for each in timeline.notes]
    timings = {stage: sum(note.timings[stage] for note in notes) for stage in notes[0].timings}
    windows = [window for note in notes for window in note.windows]
    return PreprocessedEncounter(encounter, timeline, notes, windows, timings)


def postprocess_encounter(
    model: Model,
    prepared: PreprocessedEncounter,
    outputs: list[BackboneOutputs],
    yielder: Yielder = NO_YIELD,
) -> Result:
    """Return the result of `prepared`, given the backbone's `outputs` for each of its windows."""
    started, remaining_outputs = perf_counter(), iter(outputs)
    encounter, timeline = prepared.encounter, prepared.timeline
    states, documents, spans, offset = [], [], [], 0
    for note, timed in zip(prepared.notes, timeline.notes, strict=True):
        note_outputs = list(islice(remaining_outputs, len(note.windows)))
        state, document = _code_note(model, note, note_outputs, yielder)
        shift_tokens(state, offset)
        states.append(state)
        documents.append(document)
        spans.append(NoteSpan(offset, timed.note_type, timed.day, timed.is_on_arrival))
        offset += note.token_count

    joined = concatenate_notes([each.tokenized for each in documents], encounter.id)
    document = replace(documents[0], tokenized=joined, notes=spans)
    state = merge_states(states, document)
    for guideline in ENCOUNTER_GUIDELINES:
        yielder.maybe_yield()
        guideline.apply(state, document)

    result = build_result(state, document)
    notes = [each.note for each in timeline.notes]
    assign_evidence_to_notes(result, notes)
    result.notes = [note.id for note in notes]
    model.describe_result(result, timeline.options)
    add_claim(result, timeline.context, document.service_date, encounter.procedures)
    result.timings = prepared.timings | {"merge": perf_counter() - started}
    return result


def _code_note(
    model: Model, note: PreprocessedNote, outputs: list[BackboneOutputs], yielder: Yielder
) -> tuple[CodingState, Document]:
    tokenized, findings = model.merge_outputs(note, outputs, yielder)
    engine = model.decider if isinstance(model.decider, RuleEngine) else _get_plain_engine(model)
    state, document = engine.create_state(tokenized, findings, note.options, yielder)
    if engine is not model.decider:
        # A model without rules also accepts codes that no phrase of the note names.
        for each in findings:
            if not each.mentions and each.logit >= engine.min_logit:
                attributes = state.table.get_by_index(each.code)
                state.accept(CodeAssignment(attributes, each.logit, [], each.attention, (9, 0)))
        return state, document
    for guideline in NOTE_GUIDELINES:
        yielder.maybe_yield()
        guideline.apply(state, document)
    return state, document


def _get_plain_engine(model: Model) -> RuleEngine:
    """Return an engine whose codes have no attributes, for a `model` without coding rules."""
    if model not in _plain_engines:
        count, vocabulary = len(model.codes), model.artifacts.scorer.vocabulary
        runs = [[int(name != "flags"), count] for name in STORED_FIELDS]
        tables = RuleTables(words=[], category_sizes=[], combinations=[], values=[0, ()], runs=runs)
        _plain_engines[model] = RuleEngine(
            CodeAttributeTable(tables, model.codes, model.names),
            Conventions.load(model.manifest.language, model.manifest.system),
            vocabulary,
            np.zeros(len(model.artifacts.scorer.lexicon.term_weights), np.int32),
            compute_logit(model.manifest.threshold),
            selector=None,
        )
    return _plain_engines[model]
