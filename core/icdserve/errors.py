"""Define the errors that users see. A message gives the value, the limit and the remedy.

A message never contains note text.
"""


class IcdserveError(Exception):
    """An error that the user can correct, shown without a traceback."""


class InputError(IcdserveError):
    """A note, file or option is not valid."""


class LimitError(InputError):
    """The input exceeds a documented limit."""


class ModelError(IcdserveError):
    """A model is missing, damaged, or of a format that this release does not know."""


class UnavailableError(IcdserveError):
    """A required server cannot be reached; a retry may succeed."""
