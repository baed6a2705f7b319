"""Read the narrative of a C-CDA document, section by section."""

import re
from xml.etree.ElementTree import Element, ParseError, fromstring

from icdserve.errors import InputError, LimitError
from icdserve.formats.document import (
    Document,
    Reference,
    Sections,
    build_reference,
    fit_section_limits,
    is_government_id,
)
from icdserve.formats.markup.layout import BLOCK_BREAK, TextBuilder, collapse_whitespace
from icdserve.formats.readers import content
from icdserve.formats.readers.fields import SETTING_OF_ENCOUNTER_CLASS, check_status
from icdserve.formats.readers.headers import read_context
from icdserve.formats.readers.section_codes import choose_section_name
from icdserve.note import Section

MAX_DEPTH = 200
MAX_TAGS = 300_000
MAX_ATTRIBUTES = 1_000_000
_V3 = "{urn:hl7-org:v3}"
_NAMESPACES = {"": "urn:hl7-org:v3", "sdtc": "urn:hl7-org:sdtc"}
_BLOCKS = ("paragraph", "item", "list", "caption", "footnote", "title", "text", "br")
_STRUCK_STYLE = re.compile(r"strike|line-?through|deleted", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# The parser copies a namespace's URI into each name that uses it.
_LONG_NAMESPACE = re.compile(r"""xmlns(?::[^\s=:]*+)?\s*+=\s*+(?:"[^"]{200}|'[^']{200})""")


def read_cda_document(markup: str, id: str) -> Document:
    """Read `markup` as one note called `id`, with its patient, encounter and setting."""
    try:
        root = _parse_document(markup)
    except InputError as error:
        return Document(id, error=str(error))
    encounter = "componentOf/encompassingEncounter"
    parents = root.iterfind("relatedDocument[@typeCode='RPLC']/parentDocument/id", _NAMESPACES)
    document = Document(
        id,
        subject=_find_reference("Patient", root, "recordTarget/patientRole/id"),
        encounter=_find_reference("Encounter", root, f"{encounter}/id"),
        source=_find_reference("DocumentReference", root, "id"),
        setting=SETTING_OF_ENCOUNTER_CLASS.get(_get_code(root, f"{encounter}/code")),
        key=_get_key(root.find("id", _NAMESPACES)),
    )
    # Some systems give every version one id; a document does not replace itself.
    document.replaces = [key for key in map(_get_key, parents) if key not in ("", document.key)]
    document.warnings = [
        f"Section {number} has only coded entries, which are not read."
        for number, section in enumerate(_find_sections(root), 1)
        if section.find("entry", _NAMESPACES) is not None
        and section.find("text", _NAMESPACES) is None
    ]
    patient, period = "recordTarget/patientRole/patient", f"{encounter}/effectiveTime"
    sex = _get_code(root, f"{patient}/administrativeGenderCode")
    context = {
        "birth_date": _get_code(root, f"{patient}/birthTime", "value"),
        "sex": "" if sex == "UN" else sex,
        "note_type": f"{_get_code(root, 'code')} {root.findtext('title', '', _NAMESPACES)}",
        "written_at": _get_code(root, "effectiveTime", "value"),
        "admission_date": _get_code(root, f"{period}/low", "value")
        or _get_code(root, period, "value"),
        "discharge_date": _get_code(root, f"{period}/high", "value"),
    }
    read_context(document, context)
    return document.extract(_extract_sections, root)


def extract_cda_sections(markup: str) -> Sections:
    """Return the sections of a C-CDA document that another format embeds."""
    return _extract_sections(_parse_document(markup))


def _parse_document(markup: str) -> Element:
    if "<!ENTITY" in markup or "<!ATTLIST" in markup:
        raise InputError(
            "The XML declares entities or attribute defaults, which are never expanded. "
            "Send it without them."
        )
    if markup.count("<") > MAX_TAGS or markup.count("=") > MAX_ATTRIBUTES:
        raise LimitError(f"The XML has over {MAX_TAGS:,} tags or {MAX_ATTRIBUTES:,} attributes.")
    if markup.count("xmlns") > MAX_ATTRIBUTES or _LONG_NAMESPACE.search(markup):
        raise LimitError("The XML has too many namespaces, or a URI of 200 characters or more.")
    try:
        root = fromstring(markup.lstrip())
    except ParseError as error:
        line, column = error.position
        raise InputError(f"The XML is not well formed at line {line}, column {column}.") from None
    if root.tag != f"{_V3}ClinicalDocument":
        raise InputError("The XML is not C-CDA: its root is not an HL7 v3 ClinicalDocument.")
    return root


def _find_sections(root: Element) -> list[Element]:
    return root.findall("component/structuredBody/component/section", _NAMESPACES)


def _extract_sections(root: Element) -> Sections:
    check_status(_get_code(root, "sdtc:statusCode"))
    if (body := root.find("component/nonXMLBody/text", _NAMESPACES)) is not None:
        return (Section(_extract_unstructured_text(body)),)
    sections = []
    for section in _find_sections(root):
        _write_section(section, builder := TextBuilder(), 0)
        sections.append(Section(builder.build(), _get_name(section)))
    return fit_section_limits(sections)


def _extract_unstructured_text(body: Element) -> str:
    media_type, text = body.get("mediaType", "text/plain"), "".join(body.itertext()).strip()
    if not text:
        raise InputError("The document's body is only a link, which is never fetched.")
    kind = content.require_content_kind(media_type)
    if body.get("compression") or kind == "cda":
        raise InputError("The document's body is compressed or is XML. Send it as text.")
    if body.get("representation") == "B64":
        text = content.decode_attachment(content.decode_base64(text), media_type)
    return content.extract_text(text, kind)


def _get_code(parent: Element, path: str, attribute: str = "code") -> str:
    element = parent.find(path, _NAMESPACES)
    return "" if element is None else element.get(attribute, "")


def _get_name(section: Element) -> str:
    title = section.findtext("title", "", _NAMESPACES) or _get_code(section, "code", "displayName")
    return choose_section_name(_get_code(section, "code"), title)


def _write_section(section: Element, builder: TextBuilder, depth: int) -> None:
    """Write `section` with its subsections, so that "Father" stays under "Family history"."""
    _check_depth(depth)
    for text in section.iterfind("text", _NAMESPACES):
        _write_narrative(text, builder, depth)
    for subsection in section.iterfind("component/section", _NAMESPACES):
        builder.write(f"{BLOCK_BREAK}{_get_name(subsection)}{BLOCK_BREAK}")
        _write_section(subsection, builder, depth + 1)


def _write_narrative(element: Element, builder: TextBuilder, depth: int) -> None:
    _check_depth(depth)
    tag = element.tag.removeprefix(_V3)
    if tag == "table":
        builder.start_table()
    elif tag in ("td", "th"):
        builder.start_cell()
    elif tag in _BLOCKS:
        builder.write(BLOCK_BREAK)
    if element.get("revised") != "delete" and not _STRUCK_STYLE.search(
        element.get("styleCode", "")
    ):
        builder.write(collapse_whitespace(element.text or ""))
        for child in element:
            _write_narrative(child, builder, depth + 1)
            builder.write(collapse_whitespace(child.tail or ""))
    if tag == "table":
        builder.end_table()
    elif tag in ("td", "th"):
        builder.end_cell(tag == "th", element.get("colspan"))
    elif tag == "tr":
        builder.end_row()
    elif tag in _BLOCKS:
        builder.write(BLOCK_BREAK)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(f"The XML is nested deeper than the limit of {MAX_DEPTH}.")


def _get_key(id: Element | None) -> str:
    if id is None or id.get("nullFlavor") or not id.get("root"):
        return ""
    return f"cda|{id.get('root', '').lower()}|{id.get('extension', '')}"


def _find_reference(resource_type: str, root: Element, path: str) -> Reference:
    """Return the first id at `path` that identifies one entity and is not a government id."""
    for id in root.iterfind(path, _NAMESPACES):
        authority, value = id.get("root", ""), id.get("extension", "").strip()
        if id.get("nullFlavor") or is_government_id(value, authority):
            continue
        is_uuid = _UUID.fullmatch(authority)
        uri = f"urn:uuid:{authority.lower()}" if is_uuid else f"urn:oid:{authority}"
        if value:
            system = uri if re.fullmatch(r"[\w.-]+", authority) else ""
            return build_reference(resource_type, value, system)
        # An OID alone usually names the assigning authority, which many patients share.
        if is_uuid or (authority and resource_type == "DocumentReference"):
            return build_reference(resource_type, uri, "urn:ietf:rfc:3986")
    return {}
