import pytest

from icdserve.errors import InputError
from icdserve.formats.markup.rtf import extract_rtf_text


@pytest.mark.parametrize(
    "markup",
    [
        r"{\strike asthma {\b flu}}",
        r"\strike asthma \'e9\u233?\strike0 ",
        r"\striked1 asthma\plain ",
        r"{\deleted\revauthdel1 asthma}{\v flu}",
        r"{\*\unknown asthma}{\info{\title flu}}{\pict\bin3 }{{}",
    ],
)
def test_struck_or_hidden_text_is_omitted(markup):
    fonts = r"{\fonttbl{\f0\fcharset0 Arial;}}"
    assert extract_rtf_text(rf"{{\rtf1\ansi{fonts} Gout.\par {markup}Acne.}}") == "Gout.\nAcne."


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (r"{\rtf1\ansicpg1252 M\'e9ni\'e8re \{x\}}", "Ménière {x}"),
        (r"{\rtf1\ansicpg936 \'cd\'b4\'b7\'e7}", "痛风"),
        (r"{\rtf1{\fonttbl{\f1\fcharset134 SimSun;}}\f1\'cd\'b4" + "\r\n" + r"\'b7\'e7}", "痛风"),
        (r"{\rtf1\uc2\u30171\'cd\'b4x}", "痛x"),
        (r"{\rtf1{\field{\*\fldinst HYPERLINK x}{\fldrslt Gout}}}", "Gout"),
    ],
)
def test_characters_are_decoded(markup, text):
    assert extract_rtf_text(markup) == text


def build_field(instruction, properties="", result=""):
    form = rf"{{\*\formfield{{{properties}}}}}" if properties else ""
    return rf"{{\field{{\*\fldinst {{ {instruction} }}{form}}}{{\fldrslt {result}}}}}"


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (build_field("FORMCHECKBOX", r"\fftype1\ffres25\ffdefres1"), "[x] Gout"),
        (build_field("FORMCHECKBOX", r"\fftype1\ffres0\ffdefres1"), "[ ] Gout"),
        (build_field("FORMDROPDOWN", r"\fftype2\ffres1{\*\ffl Has}{\*\ffl No }"), "No Gout"),
        (build_field("FORMTEXT", r"\fftype0", "Acute "), "Acute Gout"),
        (build_field(r'SYMBOL 168 \\f "Wingdings" \\s 10'), "[ ] Gout"),
        (r"{\f1\'a8}", "[ ] Gout"),
        (r"{\f1\u-3842?}", "[x] Gout"),
        (r"{\shp{\*\shpinst{\sp{\sn a}}{\shptxt Acne}}}", "Gout\nAcne"),
        (r"{\footnote Acne}", "Gout\nAcne"),
    ],
)
def test_form_fields_symbols_and_text_boxes_become_text(markup, expected):
    fonts = r"{\fonttbl{\f0 Arial;}{\f1\fcharset2{\*\panose 05}Wingdings;}}"
    assert extract_rtf_text(rf"{{\rtf1{fonts}{markup}Gout}}") == expected


def test_checkbox_without_a_state_is_an_error():
    with pytest.raises(InputError, match="checkbox"):
        extract_rtf_text(rf"{{\rtf1{build_field('FORMCHECKBOX')}HIV}}")
