"""Write JSON logs that cannot hold patient text.

An exception's message, a warning, or another library's log record may quote a note, so only its
type and source location are logged.
"""

import logging
import os
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

# These libraries log fixed templates and never receive a parsed note.
_SAFE_LOGGERS = ("opentelemetry", "uvicorn")
_min_level = logging.INFO


def write_log_line(level: str, event: str, fields: dict[str, Any]) -> None:
    """Write `event` at any log level, in one system call, so that workers' lines do not mix."""
    line = {"time": datetime.now(UTC), "level": level, "event": event, **fields}
    with suppress(OSError):  # A closed stderr must not fail requests.
        os.write(2, orjson.dumps(line, default=str, option=orjson.OPT_APPEND_NEWLINE))


def log_event(level: int, event: str, **fields: Any) -> None:
    """Write `event` with `fields` if `level` is enabled."""
    if level >= _min_level:
        write_log_line(logging.getLevelName(level).lower(), event, fields)


def log_crash(error: BaseException | None, **fields: Any) -> None:
    """Write a `crash` event with the type and stack frames of `error`, but not its message."""
    log_event(logging.ERROR, "crash", **_describe_error(error), **fields)


def configure_logging(level: str) -> None:
    """Set the minimum `level`, and redirect library logs, warnings and uncaught errors here."""
    global _min_level
    _min_level = logging.getLevelNamesMapping()[level.upper()]
    # Below WARNING, libraries' records are of no use to an operator.
    logging.basicConfig(
        level=max(_min_level, logging.WARNING), handlers=[_LibraryLogHandler()], force=True
    )
    warnings.showwarning = lambda _, category, file, line, *__: log_event(
        logging.WARNING, "library", warning=category.__name__, where=f"{file}:{line}"
    )
    sys.excepthook = lambda _, error, __: log_crash(error)
    threading.excepthook = lambda failure: log_crash(failure.exc_value)
    sys.unraisablehook = lambda failure: log_crash(failure.exc_value)


class _LibraryLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = _describe_error(record.exc_info[1]) if record.exc_info else {}
        if record.name.startswith(_SAFE_LOGGERS):
            fields["message"] = record.msg
        location = f"{record.pathname}:{record.lineno}"
        log_event(record.levelno, "library", logger=record.name, where=location, **fields)


def _describe_error(error: BaseException | None) -> dict[str, Any]:
    frames = traceback.walk_tb(error.__traceback__ if error else None)
    return {
        "error": type(error).__name__,
        "frames": [f"{frame.f_code.co_filename}:{line}" for frame, line in frames],
    }
