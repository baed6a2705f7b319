import socket

from icdserve_gateway.ports import find_free_port, get_port


def test_a_free_port_is_not_assigned_again():
    ports = [find_free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    for _ in range(500):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert get_port(other) not in ports


def test_a_server_can_bind_a_free_port():
    port = find_free_port()
    with socket.create_server(("127.0.0.1", port)) as server:
        assert get_port(server) == port
