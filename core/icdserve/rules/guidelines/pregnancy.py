"""Give a pregnant patient chapter 15 codes, and a delivery its outcome (guideline I.C.15)."""

from icdserve.context.flags import PAST
from icdserve.result import Flag
from icdserve.rules import exclusion_reasons, word_classes
from icdserve.rules.code_ranges import contains_code
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment, CodingState

_MIN_MATERNAL_AGE = 12


def apply(state: CodingState, document: Document) -> None:
    ranges = document.conventions.ranges
    if not (maternal := state.find_in_ranges(ranges["maternal"])):
        return
    in_sentences = 0
    for assignment in maternal:
        document.yielder.maybe_yield()
        for mention in assignment.mentions if not assignment.context & PAST else ():
            in_sentences |= document.get_sentence_classes(mention.first)
    deliveries = state.find_in_ranges(ranges["delivery"]) if document.is_inpatient else []
    is_pregnant = bool(deliveries or state.find_in_ranges(ranges["pregnant"]))
    is_pregnant |= bool(in_sentences & word_classes.PREGNANT)
    weeks = state.find_in_ranges(ranges["gestation_weeks"])
    is_child = document.age is not None and document.age < _MIN_MATERNAL_AGE
    if document.tokenized.note.context.sex == "female" and not is_child:
        is_pregnant |= any(not each.context & PAST for each in weeks)

    if state.find_in_ranges(ranges["newborn"]):
        _demote_all(state, maternal, "It belongs on the mother's record, not the newborn's.")
    elif not is_pregnant:
        if not (document.is_inpatient and in_sentences & word_classes.DELIVERED):
            _demote_all(state, weeks, "The note does not say that the patient is pregnant.")
    elif not in_sentences & word_classes.INCIDENTAL:
        for assignment in state.iterate_coded():
            _add_obstetric_code(state, document, assignment, bool(deliveries))
        if deliveries and not state.find_in_ranges(ranges["other_outcome"]):
            reason = "A delivery needs its outcome; the note mentions no twin or stillbirth."
            for code in filter(state.table.is_billable, document.conventions.default_outcome):
                state.derive(code, deliveries[:1], "additional_code", reason)
        _exclude_normal_course(state, document)


def _demote_all(state: CodingState, assignments: list[CodeAssignment], reason: str) -> None:
    for assignment in assignments:
        state.demote(assignment, Flag("secondary", reason))


def _add_obstetric_code(
    state: CodingState, document: Document, condition: CodeAssignment, has_delivered: bool
) -> None:
    """Derive the code of the first line of `pregnancy.txt` that has `condition`."""
    for codes, (ranges, is_replaced, _) in document.conventions.obstetric_codes:
        if not contains_code(ranges, condition.code):
            continue
        code = codes[-1] if has_delivered else codes[0]
        if state.table.is_billable(code) and code != condition.code:
            reason = f"{condition.code} complicates a pregnancy, so chapter 15 takes priority."
            state.derive(code, [condition], "combination", reason)
            if is_replaced:
                flag = Flag("combination", f"{code} includes it.", [code])
                state.exclude(condition, exclusion_reasons.COMBINED, flag)
        return


def _exclude_normal_course(state: CodingState, document: Document) -> None:
    """Exclude the codes of a normal pregnancy or delivery if a complication is coded."""
    ranges = document.conventions.ranges
    for complication in state.find_in_ranges(ranges["complication"])[:1]:
        for assignment in state.find_in_ranges(ranges["normal_course"]):
            reason = f"It is only for a case without complications, and {complication.code} is one."
            flag = Flag("more_specific", reason, [complication.code])
            state.exclude(assignment, exclusion_reasons.LESS_SPECIFIC, flag)
