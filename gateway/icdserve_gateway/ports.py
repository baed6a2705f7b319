"""Find TCP port numbers."""

import socket


def get_port(bound_socket: socket.socket) -> int:
    return int(bound_socket.getsockname()[1])


def find_free_port() -> int:
    """Return a loopback port for a child process, which the kernel assigns to no other for 60 s.

    A connection is left in TIME_WAIT on it. The kernel then skips it for a bind to port 0, while a
    server that names it, with SO_REUSEADDR, can still bind it.
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        listener.accept()[0].close()
        return get_port(listener)
