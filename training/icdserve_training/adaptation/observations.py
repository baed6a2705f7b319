"""Code labelled notes as serving does, up to the guideline that applies an `Adaptation`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from icdserve.backbone.engine import OnnxEngine, stack_windows, unstack_outputs
from icdserve.model.model import Model
from icdserve.note import Options, Setting
from icdserve.rules.document import Document
from icdserve.rules.engine import RuleEngine
from icdserve.rules.guidelines import GUIDELINES, local_conventions, selection
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.utils.yielding import NO_YIELD
from icdserve_training.corpora import Example


class Observation(NamedTuple):
    example: Example
    """With the labels of today's release."""
    state: CodingState
    document: Document
    assignments: list[CodeAssignment]
    """Those that an `Adaptation` scores; `states` has CODED and the like for each."""
    states: list[int]

    def is_reviewed(self, code: str) -> bool:
        """Return false if `code` is a suggestion that the coder neither accepted nor rejected."""
        codes, rejected = self.example.codes, self.example.rejected
        return rejected is None or code not in self.state.coded or code in (*codes, *rejected)


def observe_notes(
    model: Model, engine: OnnxEngine | None, examples: Iterable[Example], setting: Setting | None
) -> Iterator[Observation]:
    """Yield an observation of each of `examples` that has a token.

    `engine` runs the backbone of `model`, and `setting` is that of a note that states none.
    """
    assert isinstance(model.decider, RuleEngine)
    for example in examples:
        note = model.preprocess(
            example.note, Options(example.setting or setting), check_language=False
        )
        if not note.token_count:
            continue
        outputs = [
            unstack_outputs(engine.run(stack_windows([window])))[0]
            for window in note.windows
            if engine
        ]
        tokenized, findings = model.merge_outputs(note, outputs)
        state, document = model.decider.create_state(tokenized, findings, note.options, NO_YIELD)
        for guideline in GUIDELINES[: GUIDELINES.index(local_conventions)]:
            guideline.apply(state, document)
        assignments, states = selection.list_selectable(state)
        mapped = _map_labels(example, state, document, {each.code for each in assignments})
        yield Observation(mapped, state, document, assignments, states)


def _map_labels(
    example: Example, state: CodingState, document: Document, assigned_codes: set[str]
) -> Example:
    """Return `example` with each label replaced by its code in the release that `document` uses.

    Of several successors, that is one of `assigned_codes`, or else the default. A label with no
    successor is dropped.
    """
    day = document.service_date.isoformat()
    releases = state.table.releases
    started = [each for each in releases if each["valid_from"] <= day] or releases[:1]
    replacements = started[-1]["replacements"] if started else {}
    codes = {}
    for label in example.codes:
        if options := [code for code, _ in replacements.get(label, [(label, "")])]:
            codes[label] = next(filter(assigned_codes.__contains__, options), options[0])
    return replace(
        example,
        codes=tuple(dict.fromkeys(codes.values())),
        spans=tuple(s._replace(code=codes[s.code]) for s in example.spans if s.code in codes),
    )
