"""Score how strongly one note proposes each of its codes as the principal diagnosis."""

from bisect import bisect_left
from collections import defaultdict

from icdserve.context.flags import SECTION_SHIFT, SectionType
from icdserve.rules.code_attributes import FINDING, STATUS, SYMPTOM
from icdserve.rules.document import Document
from icdserve.rules.state import CodeAssignment

_LIST_PRIORITY: dict[int, int] = {SectionType.DISCHARGE: 0, SectionType.ASSESSMENT: 1}
_OTHER_PRIORITY = 2


def compute_prominence(
    assignments: list[CodeAssignment], document: Document
) -> defaultdict[CodeAssignment, float]:
    """Return the mean of each assignment's reciprocal ranks: by `principal_rank`, and as listed."""
    ranked, listed = [], []
    for each in assignments:
        is_weak = bool(each.attributes.flags & (SYMPTOM | FINDING | STATUS))
        priority, token = each.principal_rank
        ranked.append((priority, is_weak, token))
        positions = (
            (
                _LIST_PRIORITY.get(document.contexts[m.first] >> SECTION_SHIFT, _OTHER_PRIORITY),
                m.first,
            )
            for m in each.mentions
        )
        priority, token = min(positions, default=(_OTHER_PRIORITY + 1, 0))
        listed.append((priority, is_weak, token))
    prominence: defaultdict[CodeAssignment, float] = defaultdict(float)
    for keys in (ranked, listed):
        distinct = sorted(set(keys))
        for each, key in zip(assignments, keys, strict=True):
            prominence[each] += 0.5 / (1 + bisect_left(distinct, key))
    return prominence
