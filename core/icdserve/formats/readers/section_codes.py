"""Name the sections of C-CDA documents and FHIR Compositions by their LOINC codes."""

_CODES_OF_HEADING = {
    "Family history": ("10157-6",),
    "Past medical history": ("11348-0",),
    "Past surgical history": ("10167-5",),
    "Allergies": ("48765-2", "10155-0"),
    "Immunizations": ("11369-6",),
    "Medications": ("10160-0", "10183-2", "75311-1", "42346-7", "29549-3"),
    "Review of systems": ("10187-3",),
    "Social history": ("29762-2",),
    "History of present illness": ("10164-2",),
    "Hospital course": ("8648-8",),
    "Chief complaint": ("10154-3", "46239-0", "29299-5"),
    "Physical exam": ("29545-1",),
    "Results": ("30954-2",),
    "Problems": ("11450-4",),
    "Assessment": ("51848-0", "51847-2"),
    "Plan": ("18776-5",),
    "Instructions": ("69730-0", "8653-8"),
    "Admission diagnosis": ("46241-6", "42347-5"),
    "Preoperative diagnosis": ("10219-4",),
    "Discharge diagnosis": ("11535-2", "78375-3"),
    "Postoperative diagnosis": ("10218-6", "59769-0"),
}
_HEADING_OF_CODE = {code: name for name, codes in _CODES_OF_HEADING.items() for code in codes}


def choose_section_name(loinc_code: str, title: str) -> str:
    """Return the standard heading for `loinc_code`, or `title` if it says the same or is unknown.

    Titles are free text, and context detection would miss "Family Member Health Problems".
    """
    title = " ".join(title[:1000].split())
    heading = _HEADING_OF_CODE.get(loinc_code, "")
    return title if heading.lower() in title.lower() else heading
