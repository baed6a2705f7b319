"""Exclude a symptom that a coded diagnosis routinely causes."""

from icdserve.result import Flag
from icdserve.rules import exclusion_reasons
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState


def apply(state: CodingState, document: Document) -> None:
    for symptom in [each for each in state.coded.values() if each.attributes.explained_by]:
        diagnoses = state.find_in_ranges(symptom.attributes.explained_by)
        if causes := [each for each in diagnoses if each is not symptom]:
            code = min(causes, key=lambda cause: cause.principal_rank).code
            flag = Flag("explained_symptom", f"It is a routine part of {code}.", [code])
            state.exclude(symptom, exclusion_reasons.EXPLAINED, flag)
