"""Parse a request body into documents. As a program, parse stdin under a memory limit."""

import io
import json
import sys
from dataclasses import asdict, replace
from typing import IO

from icdserve.errors import InputError, LimitError
from icdserve.formats.document import Document
from icdserve.formats.readers.dispatch import NO_NOTES, ReaderOptions, read_stream
from icdserve.formats.readers.replacements import withdraw_replaced

BODY_NAME = "body"
MAX_NOTES = 256
MAX_LINES = 1_000_000
MAX_NUMBERED_LINES = 30_000
MAX_CHARACTERS = 16 * 2**20
MAX_MEMORY_BYTES = 2**30
# The readers' messages name the command's options.
_HTTP_NAMES_BY_OPTION = {
    "--encoding": "the Content-Type's charset",
    "--text-column": "text_column",
    "--id-column": "id_column",
}


def read_documents(body: IO[bytes], reader_options: ReaderOptions) -> list[Document]:
    """Return the documents in `body`. Raises InputError if it has none, or exceeds a limit."""
    documents: list[Document] = []
    character_count = 0
    data = body.read()
    if max(data.count(b"\n"), data.count(b"\r")) > MAX_LINES:
        raise LimitError(f"The body has over {MAX_LINES:,} lines. Split it.")
    reader_options = replace(reader_options, max_numbered_lines=MAX_NUMBERED_LINES)
    try:
        for document in read_stream(io.BytesIO(data), BODY_NAME, reader_options):
            document.error = _replace_option_names(document.error)
            document.warnings = list(map(_replace_option_names, document.warnings))
            documents.append(document)
            character_count += len(document.id) + document.note.characters
            if len(documents) > MAX_NOTES or character_count > MAX_CHARACTERS:
                raise LimitError(
                    f"The body holds over {MAX_NOTES} notes or {MAX_CHARACTERS:,} characters. "
                    "Split it, or use `icdserve code --server`."
                )
    except InputError as error:
        raise type(error)(_replace_option_names(str(error))) from None
    if not documents:
        raise InputError(NO_NOTES)
    return withdraw_replaced(documents)


def _replace_option_names(message: str) -> str:
    for option, parameter in _HTTP_NAMES_BY_OPTION.items():
        message = message.replace(option, parameter)
    return message


def _main() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold the notes.
    fields = json.loads(sys.argv[1])
    reader_options = ReaderOptions(**fields | {"text_columns": tuple(fields["text_columns"])})
    try:
        documents = read_documents(sys.stdin.buffer, reader_options)
        json.dump({"documents": list(map(asdict, documents))}, sys.stdout, default=str)
    except InputError as error:
        json.dump({"error": str(error), "limit": isinstance(error, LimitError)}, sys.stdout)


if __name__ == "__main__":
    _main()
