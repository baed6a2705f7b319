"""Coding in process."""

from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from time import perf_counter
from typing import Any, Self

from icdserve.backbone.batching import MAX_CPU_BATCH_TOKENS, plan_batches
from icdserve.backbone.engine import BackboneOutputs, Engine, OnnxEngine, unstack_outputs
from icdserve.encounter import Encounter
from icdserve.encounters.pipeline import (
    PreprocessedEncounter,
    postprocess_encounter,
    preprocess_encounter,
)
from icdserve.errors import InputError
from icdserve.model.model import Model, PreprocessedNote
from icdserve.note import Note, NoteLike, Options, Setting, require_note_iterable
from icdserve.result import Result


class Coder:
    """Codes notes on the calling thread. One coder may serve several threads."""

    def __init__(self, model: Model, engine: Engine | None = None) -> None:
        self.model = model
        self._engine = engine or (OnnxEngine(model.graph) if model.graph else None)

    @classmethod
    def load(cls, folder: Path | str | None = None) -> Self:
        """Open the newest version in the model directory `folder`, or the default model."""
        if folder is None:
            from icdserve.building.builtin import get_builtin_model_directory

            folder = get_builtin_model_directory()
        return cls(Model.load(folder))

    def code(
        self,
        note: NoteLike,
        id: str = "",
        *,
        setting: Setting | None = None,
        top: int | None = None,
        service_date: date | None = None,
        **context: Any,
    ) -> Result:
        """Code plain text, a dict of section texts by name, or a Note. Raises InputError.

        The keywords in `context` set fields of `NoteContext`, such as `age` and `sex`.
        """
        options = Options(setting, top, service_date)
        prepared = self.model.preprocess(Note.of(note, id, **context), options)
        [result] = self._complete_notes([prepared])
        return result

    def code_encounter(
        self,
        notes: Iterable[NoteLike],
        id: str = "",
        *,
        setting: Setting | None = None,
        top: int | None = None,
        service_date: date | None = None,
        procedures: Iterable[str] = (),
        **context: Any,
    ) -> Result:
        """Code the `notes` of one stay or visit as one claim. Raises InputError.

        `procedures` are ICD-10-PCS codes for the DRG, and `context` applies to every note.
        """
        encounter = Encounter.of(notes, id, procedures, **context)
        prepared = preprocess_encounter(self.model, encounter, Options(setting, top, service_date))
        [outputs] = self._run_backbone([prepared])
        return postprocess_encounter(self.model, prepared, outputs)

    def code_batch(self, notes: Iterable[NoteLike], options: Options | None = None) -> list[Result]:
        """Return a result for each note, in order. That of an invalid note has an `error`."""
        results: list[Result] = []
        pending: dict[int, PreprocessedNote] = {}
        token_count = 0

        def flush_pending() -> None:
            for index, result in zip(
                pending, self._complete_notes(list(pending.values())), strict=True
            ):
                results[index] = result
            pending.clear()

        for note in require_note_iterable(notes):
            results.append(Result(note.id if isinstance(note, Note) else ""))
            try:
                prepared = self.model.preprocess(Note.of(note), options or Options())
            except InputError as error:
                results[-1].error = str(error)
                continue
            pending[len(results) - 1] = prepared
            token_count += prepared.token_count
            if token_count >= MAX_CPU_BATCH_TOKENS:
                flush_pending()
                token_count = 0
        flush_pending()
        return results

    def _complete_notes(self, notes: list[PreprocessedNote]) -> list[Result]:
        return list(map(self.model.postprocess, notes, self._run_backbone(notes), strict=True))

    def _run_backbone(
        self, notes: Sequence[PreprocessedNote | PreprocessedEncounter]
    ) -> list[list[BackboneOutputs]]:
        """Return the outputs for the windows of each of `notes`, and record the time taken."""
        started = perf_counter()
        outputs: dict[tuple[int, int], BackboneOutputs] = {}
        for batch in plan_batches([note.windows for note in notes]):
            assert self._engine is not None
            rows = unstack_outputs(self._engine.run(batch.inputs))
            outputs.update(zip(batch.owners, rows, strict=True))
        seconds_per_window = (perf_counter() - started) / max(len(outputs), 1)
        results = []
        for index, note in enumerate(notes):
            note.timings["backbone"] = seconds_per_window * len(note.windows)
            results.append([outputs[index, window] for window in range(len(note.windows))])
        return results
