"""Convert notes, options and results to and from protobuf, and define the RPC limits."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any, Literal, cast

from icdserve.encounter import Encounter
from icdserve.errors import InputError, LimitError
from icdserve.note import Note, Options, Section, Setting
from icdserve.note_context import NO_CONTEXT, NoteContext
from icdserve.result import (
    Claim,
    Code,
    Drg,
    Evidence,
    Flag,
    Hcc,
    ModelRef,
    PresentOnAdmission,
    Question,
    Result,
)
from icdserve.v1 import coder_pb2 as pb

SERVICE = "icdserve.v1.CoderService"
MAX_MESSAGE_BYTES = 16 * 2**20
MAX_BATCH_NOTES = 256
MAX_ID_CHARACTERS = 1024
# Clients ping this often during a call; the gateway, and a Triton that it starts, allow it.
KEEPALIVE_SECONDS = 20

_SETTINGS: dict[int, Setting | None] = {
    pb.SETTING_UNSPECIFIED: None,
    pb.SETTING_OUTPATIENT: "outpatient",
    pb.SETTING_INPATIENT: "inpatient",
}
_SETTING_NUMBERS: dict[Setting | None, Any] = {name: number for number, name in _SETTINGS.items()}
_KINDS: dict[int, Literal["NGRAM", "ATTENTION"]] = {
    pb.EVIDENCE_KIND_NGRAM: "NGRAM",
    pb.EVIDENCE_KIND_ATTENTION: "ATTENTION",
}
_KIND_NUMBERS = {name: number for number, name in _KINDS.items()}
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """The description of a served model, as `ListModels` returns it."""

    model: ModelRef
    language: str
    release: str
    code_count: int
    threshold: float
    card: str


def validate_note[Input: Note | Encounter](note: Input) -> Input:
    """Return `note`, or an encounter, after its `validate` and a check of each id's length."""
    note.validate()
    parts = note.notes if isinstance(note, Encounter) else ()
    if len(note.id) > MAX_ID_CHARACTERS or any(len(each.id) > MAX_ID_CHARACTERS for each in parts):
        raise LimitError(f"The note's id is over the limit of {MAX_ID_CHARACTERS:,} characters.")
    return note


def note_to_proto(note: Note) -> pb.Note:
    """Convert `note` to a message, replacing lone surrogates."""
    sections = [
        pb.Section(name=_replace_surrogates(section.name), text=_replace_surrogates(section.text))
        for section in note.sections
    ]
    context = None if note.context is NO_CONTEXT else _context_to_proto(note.context)
    return pb.Note(id=_replace_surrogates(note.id), sections=sections, context=context)


def encounter_to_proto(
    encounter: Encounter, options: pb.Options, is_bulk: bool = False
) -> pb.CodeEncounterRequest:
    """Convert `encounter` to the request that codes it with `options`."""
    return pb.CodeEncounterRequest(
        notes=map(note_to_proto, encounter.notes),
        options=options,
        bulk=is_bulk,
        id=_replace_surrogates(encounter.id),
        procedures=encounter.procedures,
    )


def note_from_proto(note: pb.Note) -> Note:
    """Convert a message that has either `text` or `sections` to a `Note`."""
    context = _read_context(note.context) if note.HasField("context") else NO_CONTEXT
    if not note.sections:
        return Note((Section(note.text),), note.id, context)
    if note.text:
        raise InputError("The note has both text and sections. Send one or the other.")
    return Note(tuple(Section(each.text, each.name) for each in note.sections), note.id, context)


def options_to_proto(options: Options, model: str = "") -> pb.Options:
    """Convert `options` and the name of the target `model` to a message."""
    return pb.Options(
        model=model,
        setting=_SETTING_NUMBERS[options.setting],
        top=options.top,
        service_date=options.service_date.isoformat() if options.service_date else "",
    )


def options_from_proto(options: pb.Options) -> Options:
    """Convert a message to validated `Options`."""
    top = options.top if options.HasField("top") else None
    return Options(_read_setting(options.setting), top, parse_service_date(options.service_date))


def parse_service_date(text: str) -> date | None:
    """Parse `text` as YYYY-MM-DD; return None if it is empty."""
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise InputError("service_date must be a date written as YYYY-MM-DD.") from None


def write_result(result: Result, into: pb.Result) -> None:
    """Write `result` to the message `into` in place, since assigning a message copies it."""
    into.id = result.id
    if result.error or result.model is None:
        into.error = result.error
        return
    _write_codes(result.codes, into.codes)
    _write_codes(result.candidates, into.candidates)
    _write_codes(result.excluded, into.excluded)
    _write_flags(result.flags, into.flags)
    ref, model = result.model, into.model
    model.name, model.version, model.system = ref.name, ref.version, ref.system
    model.backbone, model.calibrated = ref.backbone, ref.calibrated
    for stage, seconds in result.timings.items():
        into.timings[stage] = seconds
    into.setting = _SETTING_NUMBERS[result.setting]
    for each in result.questions:
        question = into.questions.add(
            rule=each.rule, text=each.text, code=each.code, options=each.options
        )
        _write_evidence(each.evidence, question.evidence)
    if result.notes:
        into.notes.extend(result.notes)
    if result.claim:
        into.claim.CopyFrom(pb.Claim(**asdict(result.claim)))


def result_from_proto(result: pb.Result) -> Result:
    """Convert a message to a `Result`."""
    if result.error:
        return Result(result.id, error=result.error)
    return Result(
        result.id,
        _read_codes(result.codes),
        _read_codes(result.candidates),
        _read_codes(result.excluded),
        _read_flags(result.flags),
        _read_model_ref(result.model),
        timings=dict(result.timings),
        setting=_SETTINGS[result.setting] or "outpatient",
        questions=[
            Question(
                each.rule, each.text, each.code, [*each.options], _read_evidence(each.evidence)
            )
            for each in result.questions
        ],
        notes=list(result.notes),
        claim=_read_claim(result.claim) if result.HasField("claim") else None,
    )


def model_info_to_proto(info: ModelInfo) -> pb.ModelInfo:
    """Convert `info` to a message."""
    return pb.ModelInfo(**asdict(info))


def model_info_from_proto(info: pb.ModelInfo) -> ModelInfo:
    """Convert a message to a `ModelInfo`."""
    ref = _read_model_ref(info.model)
    return ModelInfo(ref, info.language, info.release, info.code_count, info.threshold, info.card)


def _replace_surrogates(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 cannot encode, keeping all offsets."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _read_setting(number: int) -> Setting | None:
    if number not in _SETTINGS:
        raise InputError("The setting must be SETTING_OUTPATIENT or SETTING_INPATIENT.")
    return _SETTINGS[number]


def _context_to_proto(context: NoteContext) -> pb.NoteContext:
    values: dict[str, Any] = {
        name: value.isoformat() if isinstance(value, date) else value
        for name, value in context.to_dict().items()
    }
    values["note_type"] = _replace_surrogates(context.note_type)
    return pb.NoteContext(**values | {"setting": _SETTING_NUMBERS[context.setting]})


def _read_context(context: pb.NoteContext) -> NoteContext:
    values: dict[str, Any] = {field.name: value for field, value in context.ListFields()}
    values["setting"] = _read_setting(context.setting)
    return NoteContext(**values)


def _read_claim(claim: pb.Claim) -> Claim:
    drg = claim.drg
    return Claim(
        Drg(drg.code, drg.name, drg.version, list(drg.assumptions)) if drg.code else None,
        list(claim.edits),
        [Hcc(each.category, each.name, list(each.codes)) for each in claim.hccs],
    )


def _write_codes(codes: Sequence[Code], into: Any) -> None:
    for code in codes:
        message = into.add(
            code=code.code,
            name=code.name,
            probability=code.probability,
            principal=code.principal,
            reason=code.reason,
            sequence=code.sequence,
        )
        if code.flags:
            _write_flags(code.flags, message.flags)
        _write_evidence(code.evidence, message.evidence)
        if code.present_on_admission:
            message.present_on_admission = code.present_on_admission
            message.severity = code.severity
            onset_evidence = code.present_on_admission_evidence
            _write_evidence(onset_evidence, message.present_on_admission_evidence)


def _write_evidence(evidence: Sequence[Evidence], into: Any) -> None:
    for each in evidence:
        span = into.add(
            section=each.section,
            start=each.start,
            end=each.end,
            text=each.text,
            kind=_KIND_NUMBERS[each.kind],
            weight=each.weight,
        )
        if each.note:
            span.note = each.note


def _write_flags(flags: Sequence[Flag], into: Any) -> None:
    for flag in flags:
        into.add(rule=flag.rule, reason=flag.reason, codes=flag.codes)


def _read_codes(codes: Iterable[pb.Code]) -> list[Code]:
    return [
        Code(
            code.code,
            code.name,
            code.probability,
            _read_evidence(code.evidence),
            code.principal,
            _read_flags(code.flags),
            code.reason,
            code.sequence,
            indicator := cast(PresentOnAdmission, code.present_on_admission) or None,
            _read_evidence(code.present_on_admission_evidence) if indicator else [],
            code.severity,
        )
        for code in codes
    ]


def _read_evidence(evidence: Iterable[pb.Evidence]) -> list[Evidence]:
    return [
        Evidence(
            each.section, each.start, each.end, each.text, _KINDS[each.kind], each.weight, each.note
        )
        for each in evidence
    ]


def _read_flags(flags: Iterable[pb.Flag]) -> list[Flag]:
    return [Flag(flag.rule, flag.reason, list(flag.codes)) for flag in flags]


def _read_model_ref(ref: pb.ModelRef) -> ModelRef:
    return ModelRef(ref.name, ref.version, ref.system, ref.backbone, ref.calibrated)
