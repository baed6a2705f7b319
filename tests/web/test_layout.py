"""Narrow screens, zoom and the dark theme."""

import pytest
from playwright.sync_api import expect

PHONE = {"width": 360, "height": 640}
TABLET = {"width": 800, "height": 1000}
ZOOMED = {"width": 640, "height": 330}
"""A window of 1,280 by 660 pixels at 200%."""
LONG_NOTE = "Gout.\n" + "Slept well.\n" * 200 + "Asthma. Hypertension. Pneumonia. Kidney stone."


@pytest.mark.parametrize("viewport", [PHONE, TABLET, ZOOMED])
def test_a_code_its_evidence_and_an_error_are_visible_together(open_page, viewport):
    coder = open_page(viewport=viewport)
    coder.code_text(LONG_NOTE)
    line_count = coder["#text p"].evaluate(
        "p => p.closest('#reader').clientHeight / parseFloat(getComputedStyle(p).lineHeight)"
    )
    assert line_count >= 8
    coder.page.route("**/v1/code", lambda route: route.fulfill(status=503, json={}))
    coder.press("Control+Enter")
    expect(coder["#error"]).to_be_visible()
    for code in ("N20.0", "M10.9"):
        coder.select_code(code)
        for selector in ("#error", "#codes .selected .code", '#text [data-style="selected"]'):
            expect(coder[selector]).to_be_in_viewport(ratio=0.9)


@pytest.mark.parametrize("viewport", [PHONE, ZOOMED])
def test_every_example_is_coded_and_fits_the_width(open_page, viewport):
    coder = open_page(viewport=viewport)
    expect(coder["#examples button"]).to_have_count(4)
    for example in coder["#examples button"].all():
        assert coder.page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        assert coder.wait_for_result(example.click)["codes"]
        assert coder.page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        coder.press("n")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_more_attention_has_more_contrast_and_a_thicker_line(open_page, theme):
    coder = open_page(color_scheme=theme)
    (panel, _), *levels = coder["#note-panel, .scale i"].evaluate_all(
        """nodes => nodes.map(node => getComputedStyle(node)).map(style => [
            style.backgroundColor.match(/\\d+/g).reduce((sum, part) => sum + +part, 0),
            parseFloat(style.borderBottomWidth)])"""
    )
    for values in ([abs(each - panel) for each, _ in levels], [width for _, width in levels]):
        assert values == sorted(set(values))
        assert len(values) == 5
