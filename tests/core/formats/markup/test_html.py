import pytest

from icdserve.errors import InputError
from icdserve.formats.markup.html import extract_html_text


@pytest.mark.parametrize(
    "markup",
    [
        "<s>asthma</s>",
        "<STRIKE><p>asthma</p><p>flu</p></STRIKE>",
        "<del><b>asthma</b> and <del>flu</del> too</del>",
        '<span style="TEXT-DECORATION: underline Line-Through">asthma</span>',
        "<style><!-- /* old */ div .x, i {text-decoration:line-through} --></style>"
        "<div><span class='y x'>asthma</span></div>",
        '<div style="display: none">asthma</div><p hidden>flu</p>',
        "<script>asthma</script><!-- flu -->",
    ],
)
def test_struck_or_hidden_text_is_omitted(markup):
    assert (
        extract_html_text(f"<title>cough</title><p>Gout.</p>{markup}<p>Acne.</p>") == "Gout.\nAcne."
    )


def test_a_long_selector_is_matched_without_backtracking():
    style = f"<style>.old {'div ' * 20}> b {{display:none}}</style>"
    inner = "<div>" * 80 + "<b>{}</b>" + "</div>" * 80
    page = style + inner.format("Gout") + f"<div class=old>{inner.format('asthma')}</div>"
    assert extract_html_text(page) == "Gout"


def test_unsupported_strike_selector_is_an_error():
    with pytest.raises(InputError, match="selector"):
        extract_html_text("<style>p:has(a) {text-decoration: line-through}</style><p>Gout")


def test_layout_is_kept():
    markup = (
        "<style>@media print {h1 {display:none}}</style><h1>Plan</h1>Denies\n  chest&nbsp;pain"
        "<br>BP &lt; 90, hyper<b>tension</b><table><tr><td>Gout<td>2020</table><pre>a\nb</pre>"
    )
    assert (
        extract_html_text(markup)
        == "Plan\nDenies chest pain\nBP < 90, hypertension\nGout | 2020\na\nb"
    )


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<input type=checkbox>HIV<br><INPUT TYPE='Checkbox' CHECKED>Gout", "[ ] HIV\n[x] Gout"),
        ("HIV <input type=radio>Yes <input type=radio checked>No", "HIV [ ] Yes [x] No"),
        ("<span role=checkbox aria-checked=false></span>HIV", "[ ] HIV"),
        ("<img src=a.gif alt=unchecked>HIV <img alt=Checked>Gout", "[ ] HIV [x] Gout"),
        (
            "<font face=Wingdings>o</font>HIV <i style='font-family:Wingdings'>þ</i>Gout",
            "[ ] HIV [x] Gout",
        ),
        ("<select><option>Gout<option>HIV</select>", "Gout"),
        (
            "<select multiple><option selected>Gout<option>HIV<option selected>Acne</select>",
            "Gout, Acne",
        ),
        ("<select multiple><option>HIV</select>Gout", "Gout"),
        ("<input type=hidden value=HIV><input value='Gout &amp; acne'>", "Gout & acne"),
        ("<textarea>BP <b 90\nGout</textarea><datalist><option>HIV</datalist>", "BP <b 90\nGout"),
    ],
)
def test_form_controls_become_text(markup, expected):
    assert extract_html_text(markup) == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>Gout<s>HIV<p>flu</s><p>Acne", "Gout\nAcne"),
        ("<b><p>No</b> fever</p>", "No fever"),
        ("<s><p>HIV</s>Gout</p>", "Gout"),
        ("<table><tr><td><s>HIV<td>Gout</table>Acne", "Gout\nAcne"),
        ("<ul><li hidden>HIV<ul><li>flu</ul><li>Gout</ul>", "Gout"),
        ("<html><head><title>HIV</title><body>Gout", "Gout"),
        ("<a title='a > b'>Gout</a> K < 3", "Gout K < 3"),
    ],
)
def test_misnested_tags_are_read_as_a_browser_shows_them(markup, expected):
    assert extract_html_text(markup) == expected


@pytest.mark.parametrize(
    "selector",
    ["#a", "[data-old]", "i[data-old='1']", "input:checked + i", "input ~ i", "p > i:not(.new)"],
)
def test_style_rule_strikes_the_selected_element(selector):
    style = f"<style>{selector}, b:hover {{text-decoration: line-through}}</style>"
    body = "<p><i class=new>Gout</i><input type=hidden checked><i id=a data-old=1>HIV</i></p>"
    assert extract_html_text(style + body) == "Gout"
