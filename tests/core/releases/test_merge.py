from icdserve.code_set import ICD10CM, CodeSet, Entry
from icdserve.releases.merge import merge_releases
from icdserve.tables.tabular_list import get_release_period


def create_release(year, *codes):
    """Return a release of `codes`, in which those with no child are billable."""
    entries = [
        Entry(
            code,
            "Disease, unspecified" if code.endswith("9") else "Disease",
            billable=not any(other != code and other.startswith(code) for other in codes),
            parent=code[:-1].rstrip(".") if "." in code else "",
        )
        for code in codes
    ]
    return CodeSet(entries, ICD10CM, *get_release_period(year, ""))


def test_releases_without_a_list_are_converted_by_their_hierarchy():
    merged = merge_releases(
        [
            create_release(2051, "A01", "A02"),
            create_release(2052, "A01", "A01.1", "A01.9"),
            create_release(2053, "A01", "A01.1", "A01.9", "A01.91", "A01.99", "A03"),
        ]
    )
    codes = [entry.code for entry in merged.entries if entry.billable]
    assert codes == ["A01", "A01.1", "A01.9", "A01.91", "A01.99", "A02", "A03"]
    first, second, third = (
        {code: [option for option, _ in options] for code, options in each.replacements.items()}
        for each in merged.releases
    )
    assert first == {code: ["A01"] for code in codes[1:5]} | {"A03": []}
    assert second == {
        "A01": ["A01.9"],
        "A01.91": ["A01.9"],
        "A01.99": ["A01.9"],
        "A02": [],
        "A03": [],
    }
    assert third == {"A01": ["A01.99"], "A01.9": ["A01.99"], "A02": []}
    assert (merged.valid_from.year, merged.valid_to.year) == (2050, 2053)
