from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Setting(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SETTING_UNSPECIFIED: _ClassVar[Setting]
    SETTING_OUTPATIENT: _ClassVar[Setting]
    SETTING_INPATIENT: _ClassVar[Setting]

class EvidenceKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EVIDENCE_KIND_UNSPECIFIED: _ClassVar[EvidenceKind]
    EVIDENCE_KIND_NGRAM: _ClassVar[EvidenceKind]
    EVIDENCE_KIND_ATTENTION: _ClassVar[EvidenceKind]
SETTING_UNSPECIFIED: Setting
SETTING_OUTPATIENT: Setting
SETTING_INPATIENT: Setting
EVIDENCE_KIND_UNSPECIFIED: EvidenceKind
EVIDENCE_KIND_NGRAM: EvidenceKind
EVIDENCE_KIND_ATTENTION: EvidenceKind

class CodeRequest(_message.Message):
    __slots__ = ("note", "options", "bulk")
    NOTE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    note: Note
    options: Options
    bulk: bool
    def __init__(self, note: _Optional[_Union[Note, _Mapping]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., bulk: _Optional[bool] = ...) -> None: ...

class CodeResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class CodeBatchRequest(_message.Message):
    __slots__ = ("notes", "options")
    NOTES_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    notes: _containers.RepeatedCompositeFieldContainer[Note]
    options: Options
    def __init__(self, notes: _Optional[_Iterable[_Union[Note, _Mapping]]] = ..., options: _Optional[_Union[Options, _Mapping]] = ...) -> None: ...

class CodeBatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ...) -> None: ...

class CodeStreamRequest(_message.Message):
    __slots__ = ("note", "options")
    NOTE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    note: Note
    options: Options
    def __init__(self, note: _Optional[_Union[Note, _Mapping]] = ..., options: _Optional[_Union[Options, _Mapping]] = ...) -> None: ...

class CodeStreamResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class CodeEncounterRequest(_message.Message):
    __slots__ = ("notes", "options", "bulk", "id", "procedures")
    NOTES_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PROCEDURES_FIELD_NUMBER: _ClassVar[int]
    notes: _containers.RepeatedCompositeFieldContainer[Note]
    options: Options
    bulk: bool
    id: str
    procedures: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, notes: _Optional[_Iterable[_Union[Note, _Mapping]]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., bulk: _Optional[bool] = ..., id: _Optional[str] = ..., procedures: _Optional[_Iterable[str]] = ...) -> None: ...

class CodeEncounterResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Result
    def __init__(self, result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models",)
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[ModelInfo]
    def __init__(self, models: _Optional[_Iterable[_Union[ModelInfo, _Mapping]]] = ...) -> None: ...

class Note(_message.Message):
    __slots__ = ("id", "text", "sections", "context")
    ID_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SECTIONS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    id: str
    text: str
    sections: _containers.RepeatedCompositeFieldContainer[Section]
    context: NoteContext
    def __init__(self, id: _Optional[str] = ..., text: _Optional[str] = ..., sections: _Optional[_Iterable[_Union[Section, _Mapping]]] = ..., context: _Optional[_Union[NoteContext, _Mapping]] = ...) -> None: ...

class NoteContext(_message.Message):
    __slots__ = ("age", "birth_date", "sex", "note_type", "written_at", "admission_date", "discharge_date", "setting")
    AGE_FIELD_NUMBER: _ClassVar[int]
    BIRTH_DATE_FIELD_NUMBER: _ClassVar[int]
    SEX_FIELD_NUMBER: _ClassVar[int]
    NOTE_TYPE_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_AT_FIELD_NUMBER: _ClassVar[int]
    ADMISSION_DATE_FIELD_NUMBER: _ClassVar[int]
    DISCHARGE_DATE_FIELD_NUMBER: _ClassVar[int]
    SETTING_FIELD_NUMBER: _ClassVar[int]
    age: float
    birth_date: str
    sex: str
    note_type: str
    written_at: str
    admission_date: str
    discharge_date: str
    setting: Setting
    def __init__(self, age: _Optional[float] = ..., birth_date: _Optional[str] = ..., sex: _Optional[str] = ..., note_type: _Optional[str] = ..., written_at: _Optional[str] = ..., admission_date: _Optional[str] = ..., discharge_date: _Optional[str] = ..., setting: _Optional[_Union[Setting, str]] = ...) -> None: ...

class Section(_message.Message):
    __slots__ = ("name", "text")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    name: str
    text: str
    def __init__(self, name: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("model", "setting", "top", "service_date")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SETTING_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    SERVICE_DATE_FIELD_NUMBER: _ClassVar[int]
    model: str
    setting: Setting
    top: int
    service_date: str
    def __init__(self, model: _Optional[str] = ..., setting: _Optional[_Union[Setting, str]] = ..., top: _Optional[int] = ..., service_date: _Optional[str] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("id", "codes", "candidates", "excluded", "flags", "model", "error", "timings", "setting", "questions", "notes", "claim")
    class TimingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_FIELD_NUMBER: _ClassVar[int]
    FLAGS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_FIELD_NUMBER: _ClassVar[int]
    SETTING_FIELD_NUMBER: _ClassVar[int]
    QUESTIONS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    id: str
    codes: _containers.RepeatedCompositeFieldContainer[Code]
    candidates: _containers.RepeatedCompositeFieldContainer[Code]
    excluded: _containers.RepeatedCompositeFieldContainer[Code]
    flags: _containers.RepeatedCompositeFieldContainer[Flag]
    model: ModelRef
    error: str
    timings: _containers.ScalarMap[str, float]
    setting: Setting
    questions: _containers.RepeatedCompositeFieldContainer[Question]
    notes: _containers.RepeatedScalarFieldContainer[str]
    claim: Claim
    def __init__(self, id: _Optional[str] = ..., codes: _Optional[_Iterable[_Union[Code, _Mapping]]] = ..., candidates: _Optional[_Iterable[_Union[Code, _Mapping]]] = ..., excluded: _Optional[_Iterable[_Union[Code, _Mapping]]] = ..., flags: _Optional[_Iterable[_Union[Flag, _Mapping]]] = ..., model: _Optional[_Union[ModelRef, _Mapping]] = ..., error: _Optional[str] = ..., timings: _Optional[_Mapping[str, float]] = ..., setting: _Optional[_Union[Setting, str]] = ..., questions: _Optional[_Iterable[_Union[Question, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ..., claim: _Optional[_Union[Claim, _Mapping]] = ...) -> None: ...

class Question(_message.Message):
    __slots__ = ("rule", "text", "code", "options", "evidence")
    RULE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    rule: str
    text: str
    code: str
    options: _containers.RepeatedScalarFieldContainer[str]
    evidence: _containers.RepeatedCompositeFieldContainer[Evidence]
    def __init__(self, rule: _Optional[str] = ..., text: _Optional[str] = ..., code: _Optional[str] = ..., options: _Optional[_Iterable[str]] = ..., evidence: _Optional[_Iterable[_Union[Evidence, _Mapping]]] = ...) -> None: ...

class Claim(_message.Message):
    __slots__ = ("drg", "edits", "hccs")
    DRG_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    HCCS_FIELD_NUMBER: _ClassVar[int]
    drg: Drg
    edits: _containers.RepeatedScalarFieldContainer[str]
    hccs: _containers.RepeatedCompositeFieldContainer[Hcc]
    def __init__(self, drg: _Optional[_Union[Drg, _Mapping]] = ..., edits: _Optional[_Iterable[str]] = ..., hccs: _Optional[_Iterable[_Union[Hcc, _Mapping]]] = ...) -> None: ...

class Drg(_message.Message):
    __slots__ = ("code", "name", "version", "assumptions")
    CODE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ASSUMPTIONS_FIELD_NUMBER: _ClassVar[int]
    code: str
    name: str
    version: str
    assumptions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, code: _Optional[str] = ..., name: _Optional[str] = ..., version: _Optional[str] = ..., assumptions: _Optional[_Iterable[str]] = ...) -> None: ...

class Hcc(_message.Message):
    __slots__ = ("category", "name", "codes")
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    category: str
    name: str
    codes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, category: _Optional[str] = ..., name: _Optional[str] = ..., codes: _Optional[_Iterable[str]] = ...) -> None: ...

class Code(_message.Message):
    __slots__ = ("code", "name", "probability", "evidence", "principal", "flags", "reason", "sequence", "present_on_admission", "present_on_admission_evidence", "severity")
    CODE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    PRINCIPAL_FIELD_NUMBER: _ClassVar[int]
    FLAGS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    PRESENT_ON_ADMISSION_FIELD_NUMBER: _ClassVar[int]
    PRESENT_ON_ADMISSION_EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    code: str
    name: str
    probability: float
    evidence: _containers.RepeatedCompositeFieldContainer[Evidence]
    principal: bool
    flags: _containers.RepeatedCompositeFieldContainer[Flag]
    reason: str
    sequence: int
    present_on_admission: str
    present_on_admission_evidence: _containers.RepeatedCompositeFieldContainer[Evidence]
    severity: str
    def __init__(self, code: _Optional[str] = ..., name: _Optional[str] = ..., probability: _Optional[float] = ..., evidence: _Optional[_Iterable[_Union[Evidence, _Mapping]]] = ..., principal: _Optional[bool] = ..., flags: _Optional[_Iterable[_Union[Flag, _Mapping]]] = ..., reason: _Optional[str] = ..., sequence: _Optional[int] = ..., present_on_admission: _Optional[str] = ..., present_on_admission_evidence: _Optional[_Iterable[_Union[Evidence, _Mapping]]] = ..., severity: _Optional[str] = ...) -> None: ...

class Evidence(_message.Message):
    __slots__ = ("section", "start", "end", "text", "kind", "weight", "note")
    SECTION_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    section: int
    start: int
    end: int
    text: str
    kind: EvidenceKind
    weight: float
    note: str
    def __init__(self, section: _Optional[int] = ..., start: _Optional[int] = ..., end: _Optional[int] = ..., text: _Optional[str] = ..., kind: _Optional[_Union[EvidenceKind, str]] = ..., weight: _Optional[float] = ..., note: _Optional[str] = ...) -> None: ...

class Flag(_message.Message):
    __slots__ = ("rule", "reason", "codes")
    RULE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    rule: str
    reason: str
    codes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, rule: _Optional[str] = ..., reason: _Optional[str] = ..., codes: _Optional[_Iterable[str]] = ...) -> None: ...

class ModelRef(_message.Message):
    __slots__ = ("name", "version", "system", "backbone", "calibrated")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    BACKBONE_FIELD_NUMBER: _ClassVar[int]
    CALIBRATED_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    system: str
    backbone: bool
    calibrated: bool
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., system: _Optional[str] = ..., backbone: _Optional[bool] = ..., calibrated: _Optional[bool] = ...) -> None: ...

class ModelInfo(_message.Message):
    __slots__ = ("model", "language", "release", "code_count", "threshold", "card")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    CODE_COUNT_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    CARD_FIELD_NUMBER: _ClassVar[int]
    model: ModelRef
    language: str
    release: str
    code_count: int
    threshold: float
    card: str
    def __init__(self, model: _Optional[_Union[ModelRef, _Mapping]] = ..., language: _Optional[str] = ..., release: _Optional[str] = ..., code_count: _Optional[int] = ..., threshold: _Optional[float] = ..., card: _Optional[str] = ...) -> None: ...
