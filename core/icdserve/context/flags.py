"""Define the context flags of a token, and the roles of a cue."""

from enum import IntEnum

NEGATED = 1 << 0
HYPOTHETICAL = 1 << 1
FAMILY = 1 << 2
PAST = 1 << 3
UNCERTAIN = 1 << 4
ASSESSED = 1 << 5
RULED_OUT = 1 << 6  # With NEGATED.
UNRELATED = 1 << 7  # With FAMILY: a spouse or a friend.
RESOLVED = 1 << 8
FOLLOW_UP = 1 << 9
ONGOING = 1 << 10  # Still under treatment, though it began in the past.
ALLERGEN = 1 << 11
SPREAD = 1 << 12  # A site that a cancer has spread to.
ALL_FLAGS = (1 << 13) - 1
RANKER_FLAG_COUNT = 6
"""How many of the low bits a tree ranker reads; stored models depend on their order."""
PSEUDO = 1 << 13
"""The token is part of an expression that only looks like a finding: "ST depression"."""
CUE = 1 << 14
"""The token is part of a cue that opens a scope."""
UNLINKED = 1 << 15
"""The note denies that this condition causes another: "unrelated to hypertension"."""
AFTER_ADMISSION = 1 << 16
"""The condition was not present on admission."""
ADMISSION_REASON = 1 << 17
SECTION_SHIFT = 20
"""The bits from here up hold the token's `SectionType`."""


class SectionType(IntEnum):
    """The kind of section that a heading opens."""

    NONE = 0
    COMPLAINT = 1
    NARRATIVE = 2
    ASSESSMENT = 3
    DISCHARGE = 4
    ADMISSION = 5
    PLAN = 6
    EXAM = 7
    # These list things of one sort, and end where the list does.
    REVIEW = 8
    PAST = 9
    FAMILY = 10
    ALLERGIES = 11
    MEDICATIONS = 12
    DIFFERENTIAL = 13
    VACCINES = 14


FLAG_NAMES = {
    "negated": NEGATED,
    "ruled_out": NEGATED | RULED_OUT,
    "hypothetical": HYPOTHETICAL,
    "family": FAMILY,
    "unrelated": FAMILY | UNRELATED,
    "past": PAST,
    "resolved": RESOLVED,
    "remote": PAST | RESOLVED,
    "uncertain": UNCERTAIN,
    "follow_up": FOLLOW_UP,
    "ongoing": ONGOING,
    "allergen": ALLERGEN,
    "spread": SPREAD,
    "admission_reason": ADMISSION_REASON,
    "unlinked": UNLINKED,
    "after_admission": AFTER_ADMISSION,
}

# Columns of Cues.roles; the cue files explain them.
COLUMNS = (
    "before", "after", "closing", "ends", "predicate", "heading", "joins", "subject", "masks",
    "detail",
)  # fmt: skip
BEFORE, AFTER, CLOSING, ENDS, PREDICATE, HEADING, JOINS, SUBJECT, MASKS, DETAIL, MAX_SCOPE = range(
    11
)
SCOPE_NAMES = ("word", "phrase", "clause", "run", "list", "sentence", "precaution")

DETAIL_ROLES = (
    "detail", "affirming", "visit", "hold", "purpose", "parameter", "preventable", "vaccine",
    "due", "link", "function", "incomplete", "admission", "field", "treated", "title",
)  # fmt: skip
"""Roles that share the column DETAIL, a bit each. Models store the bits, so add only at the end."""
(
    DESCRIBING, AFFIRMING, VISIT, HOLD, PURPOSE, PARAMETER, PREVENTABLE, VACCINE, DUE, LINK,
    FUNCTION_WORD, INCOMPLETE, ADMISSION_LABEL, FIELD_LABEL, TREATED, TITLE,
) = (1 << bit for bit in range(len(DETAIL_ROLES)))  # fmt: skip
