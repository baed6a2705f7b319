"""Format results incrementally as a text table, JSON Lines, CSV, a FHIR Bundle or HL7."""

import csv
import io
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import orjson

from icdserve.formats import OutputFormat
from icdserve.formats.document import Document
from icdserve.formats.writers.fhir import build_bundle_entries
from icdserve.formats.writers.fhir_transaction import build_transaction_entries
from icdserve.formats.writers.hl7 import format_hl7_message
from icdserve.formats.writers.snippets import format_snippets
from icdserve.result import Code, Flag, Result

_CSV_COLUMNS = "id,code,name,probability,status,principal,evidence,flags,model,error"
# Also after a semicolon, tab or line break: a spreadsheet in some locales splits cells there.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[ "]*[=+\-@＝＋－＠])|^(?=[\t\r])""")


class Envelope(NamedTuple):
    """The text before, between and after the formatted results."""

    opening: str = ""
    between: str = ""
    closing: str = ""
    when_empty: str = ""
    """The whole output, if no note produces any."""


_BUNDLE = '{"resourceType":"Bundle","type":"collection"'
_TRANSACTION = '{"resourceType":"Bundle","type":"transaction"'
_ENCOUNTER_CSV_HEADER = f"{_CSV_COLUMNS},sequence,present_on_admission,drg\r\n"
_ENVELOPES: dict[OutputFormat, Envelope] = {
    "table": Envelope(between="\n"),
    "jsonl": Envelope(),
    "csv": Envelope(f"{_CSV_COLUMNS}\r\n", when_empty=f"{_CSV_COLUMNS}\r\n"),
    "fhir": Envelope(f'{_BUNDLE},"entry":[\n', ",\n", "\n]}\n", f"{_BUNDLE}}}\n"),
    "fhir-transaction": Envelope(
        f'{_TRANSACTION},"entry":[\n', ",\n", "\n]}\n", f"{_TRANSACTION}}}\n"
    ),
    "hl7": Envelope(),
}


@dataclass(frozen=True, slots=True)
class Writer:
    """Formats results; `width` and `color` apply to the text table."""

    format: OutputFormat
    candidates: bool = False
    """Whether the table and CSV list every candidate."""
    width: int = 120
    color: bool = False
    by_encounter: bool = False
    """Whether the CSV has the columns of a claim."""

    @property
    def envelope(self) -> Envelope:
        if self.by_encounter and self.format == "csv":
            return Envelope(_ENCOUNTER_CSV_HEADER, when_empty=_ENCOUNTER_CSV_HEADER)
        return _ENVELOPES[self.format]

    def format_chunk(self, coded: Iterable[tuple[Document, Result]]) -> str:
        """Format (document, result) pairs without the envelope. The chunk may be empty."""
        return self.envelope.between.join(
            filter(None, (self._format_result(*each) for each in coded))
        )

    def format_all(self, coded: Iterable[tuple[Document, Result]]) -> str:
        """Format (document, result) pairs as one complete output."""
        chunk, envelope = self.format_chunk(coded), self.envelope
        return envelope.opening + chunk + envelope.closing if chunk else envelope.when_empty

    def _format_result(self, document: Document, result: Result) -> str:
        if self.format == "jsonl":
            return _dump_json(serialize_result(document, result)) + "\n"
        result = _add_warnings(document, result)
        match self.format:
            case "csv":
                return _format_csv_rows(result, self.candidates, self.by_encounter)
            case "fhir":
                return self.envelope.between.join(
                    map(_dump_json, build_bundle_entries(document, result))
                )
            case "fhir-transaction":
                entries = build_transaction_entries(document, result)
                return self.envelope.between.join(map(_dump_json, entries))
            case "hl7":
                return format_hl7_message(document, result)
        from icdserve.formats.writers.terminal import render_result_table

        return render_result_table(result, self.width, self.color, self.candidates)


def serialize_result(document: Document, result: Result) -> dict[str, Any]:
    """Return `result` as a JSON object, with the references of `document`.

    Extracted text is included, since the evidence offsets refer to it.
    """
    fields = _add_warnings(document, result).to_dict()
    if document.extracted and not result.error:
        fields |= _serialize_text(document)
    if not result.error and (extracted := [part for part in document.parts if part.extracted]):
        fields["documents"] = [{"id": part.id, **_serialize_text(part)} for part in extracted]
    for key, value in (("subject", document.subject), ("encounter", document.encounter)):
        if value:
            fields[key] = value
    return fields


def _serialize_text(document: Document) -> dict[str, Any]:
    text = {"text": document.sections[0].text} if len(document.sections) == 1 else {}
    return {**text, "sections": [{"name": s.name, "text": s.text} for s in document.sections]}


def _add_warnings(document: Document, result: Result) -> Result:
    """Return `result` with a flag for each part of the input that was not read."""
    if not document.warnings or result.error:
        return result
    flags = [Flag("unread_input", warning) for warning in document.warnings]
    return replace(result, flags=[*result.flags, *flags])


def _dump_json(value: object) -> str:
    try:
        text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    except orjson.JSONEncodeError:  # A lone surrogate, which is valid in JSON but not in UTF-8.
        return json.dumps(value, separators=(",", ":"))
    if text.isascii():
        return text
    # Some readers of JSON Lines take these for the end of a line.
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _format_csv_rows(result: Result, with_candidates: bool, with_claim: bool) -> str:
    """Format one row for each code, or a single row for a result without codes."""
    model = f"{result.model.name}/{result.model.version}" if result.model else ""

    def cells(code: Code, status: str) -> list[str]:
        flags = " | ".join(flag.reason for flag in [*code.flags, *result.flags])
        principal = "yes" if code.principal else ""
        evidence = " | ".join(" ".join(snippet.split()) for snippet in format_snippets(code))
        row = [code.code, code.name, f"{code.probability:.4f}", status, principal, evidence, flags]
        claim = [str(code.sequence or ""), code.present_on_admission or "", drg]
        return [*row, model, result.error, *claim * with_claim]

    drg = result.claim.drg.code if result.claim and result.claim.drg else ""
    codes = result.sort_by_sequence() if with_claim else result.codes
    rows = [cells(code, "accepted") for code in codes]
    if with_candidates:
        rows += [cells(code, "candidate") for code in result.candidates]
    if not rows:
        flags = " | ".join(flag.reason for flag in result.flags)
        status = "error" if result.error else "no codes"
        rows = [["", "", "", status, "", "", flags, model, result.error, *[""] * 3 * with_claim]]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [_FORMULA.sub(r"\1'", cell) for cell in (result.id, *row)] for row in rows
    )
    return buffer.getvalue()
