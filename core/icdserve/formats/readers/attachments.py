"""Read the content that FHIR resources and HL7 messages embed."""

from icdserve.formats.document import Sections
from icdserve.formats.readers import content
from icdserve.note import Section


def read_attachment(text: str, media_type: str) -> Sections:
    """Return the sections of the decoded `text` of an attachment of `media_type`."""
    kind = content.detect_markup(text) or content.require_content_kind(media_type)
    if kind == "cda":
        from icdserve.formats.readers.cda import extract_cda_sections

        return extract_cda_sections(text)
    return (Section(content.extract_text(text, kind)),)
