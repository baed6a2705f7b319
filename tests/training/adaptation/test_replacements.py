from types import SimpleNamespace

from icdserve_training.adaptation.replacements import learn_replacements


def create_claim(code, *labels, lateral_variants=()):
    return [SimpleNamespace(code=code, lateral_variants=lateral_variants)], labels


def test_replacement_needs_consistent_notes_and_yields_to_contrary_ones():
    substituted, kept = create_claim("E78.5", "A09", "E78.2"), create_claim("E78.5", "E78.5")
    assert learn_replacements([substituted] * 3, {}) == {"E78.5": "E78.2"}
    assert not learn_replacements([substituted] * 2, {})
    assert not learn_replacements([substituted] * 3 + [kept] * 2, {})
    assert learn_replacements([], {"E78.5": "E78.2"}) == {"E78.5": "E78.2"}
    assert not learn_replacements([kept], {"E78.5": "E78.2"})


def test_a_missed_side_or_seventh_character_is_no_replacement():
    knee = create_claim("M25.569", "M25.561", lateral_variants=("M25.561", "M25.562", ""))
    assert not learn_replacements([knee, create_claim("S93.401A", "S93.401D")] * 5, {})
