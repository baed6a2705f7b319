"""Flag each code that conflicts with the patient's age or sex, or with being principal."""

from icdserve.result import Flag
from icdserve.rules.code_ranges import contains_code
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState

# By list in `reporting.txt`: the Medicare Code Editor's age range, in completed years.
_AGE_RANGES = {"newborn": (0, 0), "child": (0, 17), "maternity": (9, 64), "adult": (15, 124)}


def apply(state: CodingState, document: Document) -> None:
    """Add the flags `age_conflict`, `sex_conflict` and `unacceptable_principal` to `state`."""
    ranges = document.reporting.ranges
    if (age := document.age) is not None:
        for group, (min_age, max_age) in _AGE_RANGES.items():
            if not min_age <= int(age) <= max_age:
                reason = f"This is a code for {group} patients, of age {min_age} to {max_age}."
                for assignment in state.find_in_ranges(ranges[group]):
                    assignment.flags.append(Flag("age_conflict", reason))
    if sex := document.tokenized.note.context.sex:
        other_sex = "male" if sex == "female" else "female"
        reason = f"This is a code for {other_sex} patients; check the code and the recorded sex."
        for assignment in state.find_in_ranges(ranges[other_sex]):
            assignment.flags.append(Flag("sex_conflict", reason))
    principal = state.principal if document.is_inpatient else None
    if principal and contains_code(ranges["not_principal"], principal.code):
        reason = "It cannot be the principal diagnosis of a stay, and no other code can."
        principal.flags.append(Flag("unacceptable_principal", reason))
