from hypothesis import given
from hypothesis import strategies as st

from icdserve.rules.code_ranges import contains_code, parse_ranges, select_in_ranges

prefixes = st.text("AB01.", min_size=1, max_size=3)
patterns = st.one_of(prefixes, st.lists(prefixes, min_size=2, max_size=2).map(sorted).map("-".join))


def covers(pattern, code):
    first, _, last = pattern.partition("-")
    return first <= code and code[: len(last or first)] <= (last or first)


@given(st.lists(patterns), st.lists(patterns, max_size=3), st.text("AB01.", min_size=1, max_size=4))
def test_agrees_with_checking_each_pattern(spans, holes, code):
    ranges = parse_ranges([*spans, *(f"!{hole}" for hole in holes)])
    expected = any(covers(p, code) for p in spans) and not any(covers(p, code) for p in holes)
    assert contains_code(ranges, code) == expected
    assert select_in_ranges(ranges, [code] * 99) == [code] * 99 * expected


def test_a_range_holds_all_below_its_last_code():
    ranges = parse_ranges(["O10-O16", "E10", "!E10.9"])
    codes = ["O09.9", "O10", "O16.9", "O20", "E10.10", "E10.9", "E11"]
    assert select_in_ranges(ranges, sorted(codes)) == ["E10.10", "O10", "O16.9"]
