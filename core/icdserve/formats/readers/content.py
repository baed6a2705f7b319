"""Decode the content of one note, and extract its text from HTML, RTF or Markdown."""

import binascii
import codecs
import re
from base64 import b64decode
from email.message import Message

from icdserve.errors import InputError
from icdserve.formats.document import Document, replace_surrogates
from icdserve.note import MAX_CHARACTERS, Section

KINDS = ("cda", "html", "rtf", "text")
"""In order of preference among renditions: plain text cannot show what was struck through."""
_KIND_OF_SUBTYPE = {
    **dict.fromkeys(("plain", "text", "txt", "markdown", "x-markdown"), "text"),
    **dict.fromkeys(("html", "xhtml+xml", "htm"), "html"),
    **dict.fromkeys(("rtf", "x-rtf", "richtext"), "rtf"),
    **dict.fromkeys(("xml", "cda+xml", "hl7-cda+xml", "hl7-v3+xml", "x-hl7-cda-level-one"), "cda"),
}
_DECLARED = re.compile(
    rb"""<(?:\?xml[^>]*encoding|meta[^>]*charset)\s*=\s*["']?([\w-]{1,40})""", re.IGNORECASE
)
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|body)\b", re.IGNORECASE)
_HTML_TAG = re.compile(
    r"<(?:br ?/?>|/(?:p|div|li|td|th|span|font|b|i|u|s|del|strike|strong|em|h\d|select)>"
    r"|input [a-z]{2,9}=)",
    re.IGNORECASE,
)
_MARKDOWN_STRIKE = re.compile(
    r"~~(?<!~~~)(?=[^\s~])(?:[^~\n]++|~(?!~)|\n(?![ \t\r]*+\n))*+(?<=\S)~~(?!~)"
)
_OVERLAY_STRIKE = re.compile("(?:.\u0336)++")
_UTF16_AS_UTF8 = re.compile(r"\0?(?:[^\0]\0){2}")
_DELETE_WHITESPACE = str.maketrans("", "", " \t\r\n\f\v")
# Python has these codecs, but they are not character sets, and some take quadratic time.
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")


def get_content_kind(media_type: str) -> str | None:
    """Return the element of `KINDS` for `media_type`, or None if it is not supported."""
    return _KIND_OF_SUBTYPE.get(media_type.partition(";")[0].rpartition("/")[2].strip().lower())


def require_content_kind(media_type: str) -> str:
    """Return the element of `KINDS` for `media_type`, or raise `InputError`."""
    if kind := get_content_kind(media_type):
        return kind
    named = match[0] if (match := re.match(r"[\w.+/-]{1,80}", media_type)) else "unknown"
    raise InputError(
        f"The note is of type {named}. Send it as text, HTML, RTF, C-CDA, PDF or Word."
    )


def get_charset(media_type: str) -> str:
    """Return the `charset` parameter of `media_type`, or ""."""
    header = Message()
    header["content-type"] = " ".join(media_type[:500].split())
    return header.get_content_charset("")


def detect_markup(text: str) -> str | None:
    """Return "rtf" or "html" if `text` starts as one; senders often declare them as text."""
    head = text[:300]
    if head.lstrip().startswith("{\\rtf"):
        return "rtf"
    return "html" if _HTML_START.match(head) else None


def decode_base64(data: str) -> bytes:
    """Decode `data`, ignoring whitespace and missing padding."""
    data = data.translate(_DELETE_WHITESPACE)
    try:
        return b64decode(data + "=" * (-len(data) % 4), validate=True)
    except binascii.Error, ValueError:
        raise InputError("The note's data is not valid base64.") from None


def find_declared_charset(data: bytes) -> str:
    """Return the charset in the XML declaration or HTML `meta` tag of `data`, or ""."""
    match = _DECLARED.search(data[:2048])
    name = match[1].decode().lower() if match else ""
    # A declaration that reads as ASCII is not itself in UTF-16, whatever wrote it.
    return "utf-8" if name.startswith("utf-16") else name


def get_codec(charset: str) -> str:
    """Return the Python codec for `charset`, or raise `InputError` if it is unknown."""
    try:
        codec = codecs.lookup(charset or "utf-8").name
        b"a".decode(codec, "ignore")
    except LookupError, ValueError:
        codec = "undefined"
    if codec in _NOT_CHARSETS:
        raise InputError(f"The character set {charset[:40]!r} is not known.")
    # As in browsers: text with these labels is nearly always in the larger set.
    larger = {"gb2312": "gb18030", "gbk": "gb18030", "utf-8": "utf-8-sig", "ascii": "utf-8-sig"}
    return larger.get(codec, codec)


def decode_text(data: bytes, charset: str) -> str:
    """Decode `data` in `charset`, which defaults to UTF-8."""
    try:
        return replace_surrogates(data.decode(get_codec(charset)))
    except UnicodeError:
        raise InputError(
            f"The note is not {charset or 'UTF-8'} text. Declare the character set that it is in."
        ) from None


def decode_attachment(data: bytes, media_type: str, default_charset: str = "") -> str:
    """Decode `data` in the charset of `media_type`, of its own markup, or `default_charset`."""
    is_markup = require_content_kind(media_type) in ("html", "cda")
    declared = find_declared_charset(data) if is_markup else ""
    return decode_text(data, get_charset(media_type) or declared or default_charset)


def extract_text(content: str, kind: str = "text") -> str:
    """Return the text to code from `content` of `kind` "text", "html" or "rtf".

    Plain text is returned unchanged, unless it has HTML tags or struck-through passages.
    """
    kind = detect_markup(content) or kind
    if kind == "rtf":
        from icdserve.formats.markup.rtf import extract_rtf_text

        return extract_rtf_text(content)
    if kind == "html" or _HTML_TAG.search(content):
        from icdserve.formats.markup.html import extract_html_text

        content = extract_html_text(content, is_fragment=kind != "html")
    elif content.startswith(("%PDF-", "PK\x03\x04")) or _UTF16_AS_UTF8.match(content):
        raise InputError(
            "The note is not plain text: it may be PDF, Word, or UTF-16 read as UTF-8. "
            "Send it as text, HTML, RTF or C-CDA."
        )
    if len(content) > MAX_CHARACTERS:
        return content  # It will be rejected for its length.
    if "~~" in content:
        content = _MARKDOWN_STRIKE.sub("", content)
    return _OVERLAY_STRIKE.sub("", content) if "\u0336" in content else content


def extract_sections(document: Document, kind: str = "text") -> Document:
    """Replace the markup in the sections of `document` with its text, or set its `error`."""
    if document.error:
        return document
    try:
        sections = tuple(Section(extract_text(s.text, kind), s.name) for s in document.sections)
    except InputError as error:
        document.error = str(error)
    else:
        document.extracted |= sections != document.sections
        document.sections = sections
    return document
