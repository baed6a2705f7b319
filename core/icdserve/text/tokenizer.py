"""Split text into tokens with their character offsets and punctuation flags."""

import secrets
import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from icdserve.utils.jit import Array, as_readonly_array, jit
from icdserve.utils.yielding import NO_YIELD, Yielder

# Flags for what stands between a token and the one before it.
SENTENCE = 1 << 0
LINE = 1 << 1
COMMA = 1 << 2
COLON = 1 << 3
BRACKET = 1 << 4
QUESTION = 1 << 5
SLASH = 1 << 6
SPACE = 1 << 7
SERIES = 1 << 8  # 、 joins the items of a Chinese list; it sets COMMA too.
SECTION = 1 << 9
PARAGRAPH = 1 << 10
# Flags for the token itself.
WORD_START = 1 << 11
UPPER = 1 << 12
NUMBER = 1 << 13
BRACKETED = 1 << 14
IDEOGRAPH = 1 << 15
# More flags for what precedes a token.
CELL = 1 << 16  # A tab, a bar or several spaces inside a line.
BARE_BREAK = 1 << 17  # A line break with no final punctuation before it and no bullet after it.

MAX_WORD_LENGTH = 48
_MIN_CELL_GAP = 3

# Character classes; the first four start a token.
(
    _LOWER, _CAPITAL, _DIGIT, _IDEOGRAPH, _JOINER, _BLANK, _NEWLINE, _PERIOD, _STOP, _QUESTION,
    _COMMA, _SERIES, _COLON, _OPEN, _CLOSE, _SLASH, _APOSTROPHE, _OTHER,
) = range(18)  # fmt: skip
_CLASS_OF_CATEGORY = {
    **dict.fromkeys(("Ll", "Lo", "Lm"), _LOWER),
    **dict.fromkeys(("Lu", "Lt", "Nl"), _CAPITAL),
    **dict.fromkeys(("Mn", "Mc", "Me", "Cf"), _JOINER),
    "Nd": _DIGIT,
    "Zs": _BLANK,
    "Ps": _OPEN,
    "Pe": _CLOSE,
}
_CHARACTERS_OF_CLASS = {
    _BLANK: "\t\u200b",
    _NEWLINE: "\n\r\v\f\x85\u2028\u2029",
    _PERIOD: ".．",
    _STOP: "。｡!！;；•●①②③④⑤⑥⑦⑧⑨⑩",
    _QUESTION: "?？",
    _COMMA: ",，|",
    _SERIES: "、､",
    _COLON: ":：",
    _SLASH: "/／\\",
    _APOSTROPHE: "'’＇",
}
# Scripts written without spaces: Thai, kana and Han. Each character is a token.
_UNSPACED = ((0x0E01, 0x0E30), (0x3041, 0x30FB), (0x3400, 0xA000), (0xF900, 0xFB00))
_LAST_CLASSIFIED = 0x1D800
_COMMON_HAN = range(0x4E00, 0xA000)
_ASTRAL_HAN = (0x20000, 0x33480)

_STEP = 8_192
# Secret, so that no caller can make up a word with the key of another.
_KEY_SEED = secrets.randbits(63)
_KEY_MIXER = 0x5851F42D4C957F2D


class Tokens(NamedTuple):
    texts: Sequence[str]
    """The sections' texts; Chinese ones in simplified characters."""
    sections: Array
    starts: Array
    ends: Array
    flags: Array
    lengths: Array
    """Of each word: up to MAX_WORD_LENGTH characters, and without a possessive 's."""
    keys: Array
    """A 64-bit hash of each word as written, valid in this process alone."""

    @property
    def size(self) -> int:
        return len(self.starts)

    def get_word(self, token: int) -> str:
        """Return the text of token number `token`."""
        start = int(self.starts[token])
        return self.texts[int(self.sections[token])][start : start + int(self.lengths[token])]

    def get_words(self, selection: Array | slice = slice(None)) -> list[str]:
        """Return the texts of the tokens in `selection`."""
        columns = (
            column[selection].tolist() for column in (self.sections, self.starts, self.lengths)
        )
        return [
            self.texts[index][start : start + n] for index, start, n in zip(*columns, strict=True)
        ]


def normalize_text(word: str) -> str:
    """Remove letter case, accents and full-width forms. No offset depends on the result."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word).casefold()
    return "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Cf"))


def simplify_characters(text: str) -> str:
    """Replace each traditional Chinese character by its simplified form. Offsets do not change."""
    return text.translate(_build_simplified_forms())


@cache
def _build_simplified_forms() -> list[int]:
    from opencc import OpenCC

    forms = list(range(_COMMON_HAN.stop))
    # One character a line, since a phrase's conversion may change its length.
    converted = OpenCC("tw2s").convert("\n".join(map(chr, _COMMON_HAN)))
    forms[_COMMON_HAN.start :] = map(ord, converted[::2])
    return forms


def tokenize(
    sections: Sequence[str], chinese_words: bool = False, yielder: Yielder = NO_YIELD
) -> Tokens:
    """Tokenize `sections`; with `chinese_words`, simplify them and flag word boundaries."""
    if chinese_words:
        sections = [simplify_characters(text) for text in sections]
    parts = [
        _tokenize_section(text, index, chinese_words, yielder)
        for index, text in enumerate(sections)
    ]
    columns = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return Tokens(sections, *columns)


def get_code_points(text: str, yielder: Yielder) -> Array:
    """Return the Unicode code points of `text` as uint32."""
    points = np.empty(len(text), np.uint32)
    for step in yielder.iterate_slices(len(text), 16 * _STEP):
        points[step] = np.frombuffer(text[step].encode("utf-32-le", "surrogatepass"), np.uint32)
    return points


def _tokenize_section(
    text: str, index: int, chinese_words: bool, yielder: Yielder
) -> tuple[Array, ...]:
    points = get_code_points(text, yielder)
    starts, ends, flags, lengths, keys = yielder.run_blocking(
        partial(_scan_tokens, points, _build_character_classes(), _KEY_SEED)
    )
    if chinese_words:
        _mark_chinese_words(text, starts, flags, yielder)
    return np.full(len(starts), index, np.int32), starts, ends, flags, lengths, keys


def _mark_chinese_words(text: str, starts: Array, flags: Array, yielder: Yielder) -> None:
    import rjieba

    lengths = []
    for step in yielder.iterate_slices(len(text), _STEP):
        # Lone surrogates cannot cross into Rust; each becomes one "?", so offsets hold.
        pieces = rjieba.cut(text[step].encode(errors="replace").decode(), False)
        lengths.append(np.fromiter(map(len, pieces), np.int32, len(pieces)))
    yielder.run_blocking(partial(_join_words, np.concatenate(lengths), starts, flags))


@jit
def _join_words(lengths: Array, starts: Array, flags: Array) -> None:
    piece = boundary = 0
    for token in range(len(starts)):
        while boundary < starts[token] and piece < len(lengths):
            boundary += lengths[piece]
            piece += 1
        if boundary != starts[token] and flags[token] & IDEOGRAPH:
            flags[token] &= ~WORD_START


@cache
def _build_character_classes() -> Array:
    classes = np.full(0x110000, _OTHER, np.uint8)
    categories = map(unicodedata.category, map(chr, range(_LAST_CLASSIFIED)))
    classes[:_LAST_CLASSIFIED] = [_CLASS_OF_CATEGORY.get(each, _OTHER) for each in categories]
    for start, end in _UNSPACED:
        block = classes[start:end]
        block[block == _LOWER] = _IDEOGRAPH
    classes[slice(*_ASTRAL_HAN)] = _IDEOGRAPH
    for kind, characters in _CHARACTERS_OF_CLASS.items():
        classes[[ord(each) for each in characters]] = kind
    return as_readonly_array(classes)


@jit
def _scan_tokens(
    points: Array, classes: Array, seed: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Return the tokens' starts, ends, flags, lengths and keys."""
    size = len(points)
    starts = np.empty(size, np.int32)
    ends = np.empty(size, np.int32)
    flags = np.empty(size, np.int32)
    lengths = np.empty(size, np.uint8)
    keys = np.empty(size, np.int64)
    count = offset = depth = blank_count = 0
    pending = SENTENCE | LINE | SECTION | PARAGRAPH
    period = bullet = False
    while offset < size:
        kind = classes[points[offset]]
        if kind > _IDEOGRAPH:
            if points[offset] == 9 or points[offset] == 124:
                pending |= CELL
            if kind == _BLANK:
                blank_count = blank_count + 1 if pending & SPACE else 1
                pending |= SPACE | CELL * (blank_count >= _MIN_CELL_GAP)
            elif kind == _NEWLINE:
                if not (points[offset] == 10 and offset > 0 and points[offset - 1] == 13):
                    pending |= PARAGRAPH if pending & LINE else LINE | SPACE
            elif kind == _PERIOD:
                period = True
            elif kind == _STOP:
                pending |= SENTENCE
            elif kind == _QUESTION:
                pending |= SENTENCE | QUESTION
            elif kind == _COMMA:
                pending |= COMMA
            elif kind == _SERIES:
                pending |= COMMA | SERIES
            elif kind == _COLON:
                pending |= COLON
            elif kind == _OPEN:
                pending |= BRACKET
                depth += 1
            elif kind == _CLOSE:
                pending |= BRACKET
                depth = max(0, depth - 1)
            elif kind == _SLASH:
                pending |= SLASH
            if pending & LINE and (kind in (_OPEN, _OTHER) or points[offset] == 124):
                # A bracket or a quotation mark before a word is no bullet.
                is_word = (
                    offset + 2 < size and classes[points[offset + 1 : offset + 3]].max() <= _CAPITAL
                )
                bullet |= not (is_word and points[offset] in (34, 40))
            offset += 1
            continue

        end, lower = _find_token_end(points, classes, offset)
        after_ideograph = count > 0 and flags[count - 1] & IDEOGRAPH != 0
        if period:
            after_initial = (
                count > 0
                and ends[count - 1] - starts[count - 1] == 1
                and not flags[count - 1] & (NUMBER | IDEOGRAPH)
            )
            # Not a full stop: "E. coli", "b.i.d", "1.5".
            if after_ideograph or kind == _IDEOGRAPH:
                pending |= SENTENCE
            elif pending & SPACE:
                pending |= 0 if after_initial and kind == _LOWER else SENTENCE
            elif not after_initial and kind != _DIGIT:
                pending |= SENTENCE
        if pending & (LINE | SENTENCE):
            pending &= ~CELL
        if pending & LINE:
            pending |= SENTENCE if pending & SENTENCE or bullet else SENTENCE | BARE_BREAK
            depth = min(depth, 1) if pending & BRACKET else 0
        elif pending & SPACE and after_ideograph and kind == _IDEOGRAPH:
            pending |= COMMA
        if kind == _DIGIT and after_ideograph and _is_list_number(points, classes, end, pending):
            pending |= SENTENCE
        if kind == _IDEOGRAPH:
            pending |= IDEOGRAPH
        elif kind == _DIGIT:
            pending |= NUMBER
        elif not lower:
            pending |= UPPER

        key, length = seed, min(end - offset, MAX_WORD_LENGTH)
        for each in range(offset, offset + length):
            key = (key ^ points[each]) * _KEY_MIXER
            key ^= key >> 32 & 0xFFFFFFFF
        lengths[count], keys[count] = length, key | 1
        if (
            end + 1 < size
            and classes[points[end]] == _APOSTROPHE
            and points[end + 1] | 32 == 115
            and (end + 2 == size or classes[points[end + 2]] > _DIGIT)
        ):
            end += 2
        starts[count] = offset
        ends[count] = end
        flags[count] = pending | WORD_START | (BRACKETED if depth else 0)
        count += 1
        offset = end
        pending = 0
        period = bullet = False
    return (
        starts[:count].copy(),
        ends[:count].copy(),
        flags[:count].copy(),
        lengths[:count].copy(),
        keys[:count].copy(),
    )


@jit
def _is_list_number(points: Array, classes: Array, end: int, pending: int) -> bool:
    """Return whether a number after Chinese text starts a list item: "高血压3级 2.糖尿病"."""
    if end + 1 >= len(points) or classes[points[end]] not in (_PERIOD, _SERIES):
        return False
    return bool(pending & SPACE or classes[points[end + 1]] == _IDEOGRAPH)


@jit
def _find_token_end(points: Array, classes: Array, start: int) -> tuple[int, bool]:
    """Return the end of the token at `start`, and whether it has a lower-case letter."""
    first = classes[points[start]]
    lower = first == _LOWER
    letters = 1 if first <= _CAPITAL else 0
    end = start + 1
    while end < len(points):
        kind = classes[points[end]]
        if kind != _JOINER:
            # "CKD3" and "type2" are two tokens; "B12", "T2DM" and "3a" are one.
            if first == _IDEOGRAPH or kind > _DIGIT or (kind == _DIGIT and letters >= 3):
                break
            letters = 0 if kind == _DIGIT else letters + 1
            lower |= kind == _LOWER
        end += 1
    return end, lower
