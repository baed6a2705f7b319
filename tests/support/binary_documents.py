"""Write small PDF and Word files for tests."""

import io

import docx
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, NumberObject, StreamObject


def build_pdf(*pages, password=None):
    """Return a PDF with a page for each text in `pages`; None gives a scanned page."""
    writer = PdfWriter()
    for text in pages:
        page, content = writer.add_blank_page(612, 792), StreamObject()
        if text is None:
            image = StreamObject()
            image.update(_build_dictionary(Subtype="/Image", Width=1700, Height=2200))
            resources = _build_dictionary(XObject=_build_dictionary(I=writer._add_object(image)))
            content.set_data(b"/I Do")
        else:
            font = _build_dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
            resources = _build_dictionary(Font=_build_dictionary(F=font))
            lines = " T* ".join(f"({line}) Tj" for line in text.splitlines())
            content.set_data(f"BT /F 12 Tf 14 TL 72 720 Td {lines} ET".encode())
        page[NameObject("/Resources")] = resources
        page[NameObject("/Contents")] = writer._add_object(content.flate_encode())
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


def build_word(text="", edit=lambda document: None):
    """Return a .docx file with a paragraph for each line of `text`, after `edit` has changed it."""
    document = docx.Document()
    for line in text.splitlines():
        document.add_paragraph(line)
    edit(document)
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _build_dictionary(**values):
    types = {str: NameObject, int: NumberObject}
    return DictionaryObject(
        {NameObject(f"/{k}"): types.get(type(v), lambda v: v)(v) for k, v in values.items()}
    )
