"""Helpers for tests of the input readers."""

import io
import json

from icdserve.formats.readers.dispatch import ReaderOptions, read_stream


def read_content(content, name="stdin", **options):
    """Return the documents in `content`: bytes, text, or a value to write as JSON."""
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content, indent=1)).encode()
    return list(read_stream(io.BytesIO(content), name, ReaderOptions(**options)))


def get_text(document):
    """Return the text of all sections of `document`, which must have no error."""
    assert not document.error
    return "\n".join(section.text for section in document.sections)
