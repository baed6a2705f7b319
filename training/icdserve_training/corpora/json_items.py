"""Stream the items of a JSON array that is too large to load."""

from collections.abc import Iterable, Iterator
from typing import Any

from icdserve.errors import InputError


def stream_json_items(chunks: Iterable[str], path: str, name: str) -> Iterator[Any]:
    """Yield the items at ijson's `path` in the text `chunks` of the file `name`.

    `path` is `item` for a top-level array, and `articles.item` for one under that key.
    """
    import ijson

    try:
        yield from ijson.items(ijson.from_iter(map(str.encode, chunks)), path, use_float=True)
    except ijson.JSONError:  # Its message quotes the text.
        raise InputError(f"{name} is not valid JSON. It may be truncated.") from None
