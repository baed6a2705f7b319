import pytest
from tests.support.documents import get_text, read_content


def write_html(rows):
    header, *body = rows
    cells = ["".join(f"<th>{cell}</th>" for cell in header)]
    cells += ["".join(f"<td>{cell}</td>" for cell in row) for row in body]
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>Plan"


def write_cda(rows):
    return (
        '<ClinicalDocument xmlns="urn:hl7-org:v3"><component><structuredBody><component><section>'
        f"<text>{write_html(rows)}</text>"
        "</section></component></structuredBody></component></ClinicalDocument>"
    )


def write_rtf(rows):
    lines = [r"\pard\intbl " + "".join(rf"{cell}\cell " for cell in row) + r"\row" for row in rows]
    return r"{\rtf1\trowd\trhdr" + r"\trowd".join(lines) + r"\pard Plan}"


@pytest.mark.parametrize(
    ("name", "write"), [("a.html", write_html), ("a.xml", write_cda), ("a.rtf", write_rtf)]
)
@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("Problem,Health Status;Gout,", "Gout"),
        (
            "Date,Problem,Status;2019,Otitis,Inactive;2020,Gout,Active",
            "2019 | Otitis, resolved\n2020 | Gout | Active",
        ),
        ("Problem,Status;HIV,Entered in error;Sepsis,Refuted", "Sepsis, ruled out"),
        ("Problem,Resolved Date;Otitis,03/04/2019;Gout,", "Otitis, resolved | 03/04/2019\nGout"),
        ("Diagnosis,Dates;Sepsis,12/30/2025 - 01/02/2026", "Sepsis | 12/30/2025 - 01/02/2026"),
        ("Name,Since,Side;Knee pain,2020,Left", "Left Knee pain | 2020"),
        ("Medical History,Relation;Stroke,Father", "Father: Stroke"),
        ("Condition,Yes,No;HIV,,X;Gout,X,", "HIV: no\nGout: yes"),
        ("Date,Asthma,HIV,Gout;2020,Yes,No,", "2020 | Asthma: yes | HIV: no"),
        ("Allergies,Reaction;Codeine,Hives", "Allergies: Codeine | may cause Hives"),
    ],
)
def test_columns_are_written_next_to_the_finding(name, write, table, expected):
    rows = [row.split(",") for row in table.split(";")]
    (document,) = read_content(write(rows), name)
    assert get_text(document) == f"{expected}\nPlan"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><td>Problem<td>Status<tr><td>Otitis<td>Resolved", "Otitis, resolved"),
        ("<tr><td>HIV<td>No<tr><td>Gout<td>Yes", "HIV: No\nGout: Yes"),
        ("<tr><th>Allergies<td>Codeine", "Allergies: Codeine"),
        ("<tr><th>Gout<th>Acne", "Gout | Acne"),
        (
            "<caption>Plan</caption><tr><td><p>Gout<p>Acne<td><table><tr><td>a<td>b</table>",
            "Plan\nGout\nAcne\na | b",
        ),
    ],
)
def test_table_without_a_marked_header_keeps_its_content(rows, expected):
    assert get_text(read_content(f"<table>{rows}</table>", "a.html")[0]) == expected
