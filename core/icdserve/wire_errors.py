"""Define the errors of a remote call, and map them to and from gRPC and HTTP statuses."""

from grpc import StatusCode

from icdserve.errors import IcdserveError, InputError, LimitError, ModelError, UnavailableError


class OverloadedError(UnavailableError):
    """The server's admission queue is full."""


class DeadlineError(UnavailableError):
    """The call exceeded its deadline."""


class AccessError(IcdserveError):
    """The API key is missing or wrong."""


class UnknownModelError(ModelError):
    """The server has no model of that name."""


class InternalError(IcdserveError):
    """The server failed on a valid request."""


# Subclasses precede their base classes.
_STATUSES: list[tuple[type[IcdserveError], StatusCode, int]] = [
    (OverloadedError, StatusCode.RESOURCE_EXHAUSTED, 429),
    (DeadlineError, StatusCode.DEADLINE_EXCEEDED, 504),
    (UnavailableError, StatusCode.UNAVAILABLE, 503),
    (LimitError, StatusCode.INVALID_ARGUMENT, 413),
    (InputError, StatusCode.INVALID_ARGUMENT, 400),
    (AccessError, StatusCode.UNAUTHENTICATED, 401),
    (UnknownModelError, StatusCode.NOT_FOUND, 404),
    (ModelError, StatusCode.FAILED_PRECONDITION, 500),
    (IcdserveError, StatusCode.INTERNAL, 500),
]
_ERRORS = {code: error_type for error_type, code, _ in _STATUSES if error_type is not IcdserveError}
_ERRORS[StatusCode.CANCELLED] = UnavailableError  # Sent during server shutdown.


def get_statuses(error: IcdserveError) -> tuple[StatusCode, int]:
    """Return the gRPC status code and the HTTP status of `error`."""
    return next(
        (code, http) for error_type, code, http in _STATUSES if isinstance(error, error_type)
    )


def build_error(code: StatusCode, message: str) -> IcdserveError:
    """Return the error that corresponds to the gRPC status `code`, with `message`."""
    return _ERRORS.get(code, InternalError)(message)
