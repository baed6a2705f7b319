"""Bind the listening sockets once, in the supervisor, for all workers to share."""

import socket

from icdserve.errors import InputError
from icdserve_gateway.ports import get_port
from icdserve_gateway.settings import Settings, join_address

_BACKLOG = 2048


class ListeningSockets:
    """Construction binds the ports of `settings`, or raises InputError."""

    def __init__(self, settings: Settings) -> None:
        # gRPC binds its own sockets, and would share the port with any other server that allows
        # it. Binding first without SO_REUSEPORT shows that there is none.
        self._grpc_reservation = _bind_socket(settings, settings.grpc_port, "--grpc-port")
        self._grpc_reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.grpc_port = get_port(self._grpc_reservation)
        self.http = _bind_socket(settings, settings.http_port, "--http-port")
        self.admin = None
        if settings.admin_port is not None:
            self.admin = _bind_socket(settings, settings.admin_port, "--admin-port")
        ports = [self.grpc_port, *map(get_port, self._listeners)]
        if len(set(ports)) < len(ports):
            raise InputError("--grpc-port, --http-port and --admin-port must differ.")

    def listen(self) -> None:
        for listener in self._listeners:
            listener.listen(_BACKLOG)

    @property
    def _listeners(self) -> list[socket.socket]:
        return [self.http, self.admin] if self.admin else [self.http]


def _bind_socket(settings: Settings, port: int, flag: str) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if settings.address.version == 6 else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((str(settings.address), port))
    except OSError as error:
        address = join_address(settings.address, port)
        raise InputError(f"Cannot listen on {address}: {error.strerror}. Set {flag}.") from error
    return listener
