"""Write a table-built model's card: its sources and their terms, its accuracy and its limits."""

from collections import Counter

from icdserve.building.rule_tables import SYSTEMS_BY_LANGUAGE
from icdserve.code_set import ICD10, ICD10CM, CodeSet
from icdserve.matching.lexicon import Source
from icdserve.matching.resources import KNOWLEDGE, SYSTEM_DIRECTORIES

_MEASURED_RELEASES = {("en", ICD10CM): "FY2027", ("zh", ICD10): "国临版v2.0"}
_BACKBONE_CARD = KNOWLEDGE.parent / "weights" / "README.md"


def build_model_card(codes: CodeSet, language: str, given: Counter[Source], backbone: bool) -> str:
    """Return the card as Markdown. `given` counts the phrases from the user's files, by source."""
    sections = {
        "Sources and terms": _describe_sources(codes, language, given, backbone),
        "Measured accuracy": _describe_accuracy(codes, language, bool(given)),
        "Limits": _describe_limits(codes, language, backbone),
    }
    billable = sum(entry.billable for entry in codes.entries)
    dates = f", valid from {codes.valid_from} to {codes.valid_to}" if codes.valid_from else ""
    head = (
        "# Model card\n\n"
        "**Results are suggestions for a coder to review.** They are not a diagnosis, and not a "
        "claim ready to be sent.\n\n"
        f"Code set: {codes.release or 'not named'}{dates}; {billable:,} billable codes"
        f"{f' of {codes.system}' if codes.system else ''}. Language: {language}.\n"
    )
    return head + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())


def _format_bullets(*lines: str | None) -> str:
    return "\n".join(f"- {line}" for line in lines if line)


def _describe_sources(codes: CodeSet, language: str, given: Counter[Source], backbone: bool) -> str:
    official = codes.system == ICD10CM and language == "en"
    return _format_bullets(
        "The code table: ICD-10-CM, from the US CDC/NCHS, in the public domain."
        if official
        else "The code table, under its publisher's terms, which icdserve has not verified.",
        f"{given[Source.INDEX]:,} phrases of an index, under its publisher's terms."
        if given[Source.INDEX]
        else None,
        f"{given[Source.LIST]:,} phrases supplied by the user." if given[Source.LIST] else None,
        "icdserve's word lists, written for the project; they hold no third party's text but "
        "code names. A language model wrote them, and no clinical coder has reviewed them.",
        _BACKBONE_CARD.read_text("utf-8").strip() if backbone else None,
    )


def _describe_accuracy(codes: CodeSet, language: str, changed: bool) -> str:
    release = _MEASURED_RELEASES.get((language, codes.system))
    if release is None or release not in codes.release or changed:
        return "Not measured for this table and these lists. Measure it with `icdserve evaluate`."
    return (KNOWLEDGE / language / "accuracy.txt").read_text("utf-8").strip()


def _describe_limits(codes: CodeSet, language: str, backbone: bool) -> str:
    return _format_bullets(
        "It finds what a note names. It infers no diagnosis from values, drugs or descriptions.",
        "The probabilities are calibrated on model-labelled notes, and may be too high on yours."
        if backbone
        else "It has no backbone: the probabilities are match scores, and are not calibrated.",
        None
        if codes.system in SYSTEMS_BY_LANGUAGE.get(language, ())
        else "icdserve has no synonym list for this code system in this language.",
        None
        if codes.system in SYSTEM_DIRECTORIES
        else "The code system is unknown, so there are no history, symptom or combination rules.",
        None
        if any(entry.excludes1 for entry in codes.entries)
        else "The table has no Excludes1 notes, so no conflict is flagged.",
        "Of the newest release it has only the successors of retired codes, with interim titles."
        if any(entry.provisional for entry in codes.entries)
        else None,
        "External causes are often missed. Procedures and payers' rules are left to the coder.",
    )
