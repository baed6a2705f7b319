"""Format a code's evidence as short text snippets."""

import re

from icdserve.result import Code

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def sanitize_for_terminal(text: str) -> str:
    """Replace control characters and bidirectional overrides in `text` with spaces."""
    return " ".join(_CONTROL.sub(" ", text).split())


def format_snippets(code: Code) -> list[str]:
    """Return the matched phrases of `code`, best first, or else its most attended words."""
    matched = [each for each in code.evidence if each.kind == "NGRAM"] or code.evidence
    return list(dict.fromkeys(text for each in matched if (text := each.text.strip())))
