"""Define what is known about a note apart from its text: its patient, its type and its dates."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import date, datetime, time
from typing import Any, Literal, get_args

from icdserve.errors import InputError, LimitError

MAX_AGE = 124
MAX_NOTE_TYPE = 200
DAYS_PER_YEAR = 365.25

Setting = Literal["outpatient", "inpatient"]
Sex = Literal["female", "male"]
_SEX_BY_NAME: dict[str, Sex | None] = {
    **dict.fromkeys(("female", "f", "女", "女性"), "female"),
    **dict.fromkeys(("male", "m", "男", "男性"), "male"),
    **dict.fromkeys(("", "unknown", "u", "other", "o", "x", "未知"), None),
}


@dataclass(frozen=True, slots=True)
class NoteContext:
    """A note's metadata, validated on construction. Dates may be given as ISO 8601 strings."""

    age: float | None = None
    """In years; fractional for an infant. It takes precedence over `birth_date`."""
    birth_date: date | None = None
    sex: Sex | None = None
    note_type: str = ""
    """As the EHR names it: "Discharge summary", "H&P", or a LOINC or HL7 code."""
    written_at: datetime | None = None
    admission_date: date | None = None
    discharge_date: date | None = None
    setting: Setting | None = None
    """The setting that the EHR recorded. `Options.setting` takes precedence."""

    def __post_init__(self) -> None:
        age = self.age
        is_number = isinstance(age, int | float) and not isinstance(age, bool)
        if age is not None and not (is_number and 0 <= age <= MAX_AGE):
            raise InputError(f"age must be a number of years from 0 to {MAX_AGE}.")
        if self.setting not in (None, *get_args(Setting)):
            raise InputError("The setting must be 'outpatient' or 'inpatient'.")
        if not isinstance(self.note_type, str):
            raise InputError("note_type must be a string.")
        if len(self.note_type) > MAX_NOTE_TYPE:
            raise LimitError(f"note_type is over the limit of {MAX_NOTE_TYPE} characters.")
        object.__setattr__(self, "sex", parse_sex(self.sex))
        object.__setattr__(self, "written_at", _parse_datetime(self.written_at, "written_at"))
        for name in ("birth_date", "admission_date", "discharge_date"):
            value = _parse_datetime(getattr(self, name), name)
            object.__setattr__(self, name, value and value.date())
        start, end = self.admission_date, self.discharge_date
        if start and end and end < start:
            raise InputError("discharge_date is before admission_date.")

    @property
    def service_date(self) -> date | None:
        """The date that selects the code set's release, unless the request gives one."""
        written_on = self.written_at.date() if self.written_at else None
        return self.discharge_date or written_on or self.admission_date

    def compute_age(self, service_date: date | None) -> float | None:
        """Return the age in years on admission, or else on `service_date` or today."""
        if self.age is not None or (born := self.birth_date) is None:
            return self.age
        day = max(born, self.admission_date or service_date or date.today())
        years = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
        # Half a day is added so that a newborn differs from `age=0`, which is any infant.
        return years or min(((day - born).days + 0.5) / DAYS_PER_YEAR, 0.999)

    def update(self, values: dict[str, Any]) -> NoteContext:
        """Return a copy with the fields in `values`, or raise `InputError` for an unknown one."""
        if unknown := values.keys() - CONTEXT_FIELDS:
            raise InputError(
                f"{min(unknown)!r} is not a context field; those are {', '.join(CONTEXT_FIELDS)}."
            )
        return replace(self, **values) if values else self

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are set, by name."""
        values = ((name, getattr(self, name)) for name in CONTEXT_FIELDS)
        return {name: value for name, value in values if value not in (None, "")}


def parse_sex(value: object) -> Sex | None:
    """Return the sex that `value` names, or None if it is blank, unknown or other."""
    name = "" if value is None else str(value).strip().lower()
    if name not in _SEX_BY_NAME:
        raise InputError("sex must be 'female', 'male', 'other' or 'unknown'.")
    return _SEX_BY_NAME[name]


def _parse_datetime(value: object, name: str) -> datetime | None:
    if isinstance(value, datetime | None):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    if isinstance(value, str):
        with suppress(ValueError):
            return datetime.fromisoformat(value) if value else None
    raise InputError(f"{name} must be a date written as YYYY-MM-DD, with or without a time.")


CONTEXT_FIELDS = tuple(each.name for each in fields(NoteContext))
NO_CONTEXT = NoteContext()
