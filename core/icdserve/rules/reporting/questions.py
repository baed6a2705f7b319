"""List the questions whose answers would give a more specific code or a missing indicator."""

from icdserve.rules.code_ranges import contains_code
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState, PendingQuestion

_TEXT_BY_RULE = {"missing_side": "Which side is affected", "missing_stage": "What is the stage"}


def apply(state: CodingState, document: Document) -> None:
    """Append to `state.questions`, from `questions.txt` and from the flags of missing details."""
    tables = document.reporting
    for assignment in state.iterate_coded():
        code = assignment.code
        name, evidence = assignment.attributes.name, assignment.mentions
        asked = []
        if contains_code(tables.ranges["questions"], code):
            asked = [each[1:] for each in tables.questions if code.startswith(each.prefix)]
        asked += [
            (flag.rule, f"{_TEXT_BY_RULE[flag.rule]} ({name})?", flag.codes)
            for flag in assignment.flags
            if flag.rule in _TEXT_BY_RULE and all(flag.rule != rule for rule, *_ in asked)
        ]
        if assignment.present_on_admission == "U":
            asked.append(("present_on_admission", f"Was this present on admission ({name})?", []))
        for rule, text, options in asked:
            state.questions.append(PendingQuestion(rule, text, code, list(options), evidence))
