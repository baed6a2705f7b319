"""Test load balancing and failover while Triton replicas start, hang and stop."""

import asyncio
import socket
from unittest.mock import Mock

import pytest
from tests.support.servers import (
    BackgroundLoad,
    Gateway,
    Triton,
    wait_until,
)

from icdserve.errors import UnavailableError
from icdserve_gateway.backends.triton import TritonReplicaPool
from icdserve_gateway.ports import find_free_port
from icdserve_gateway.settings import Settings


def test_replicas_share_calls_evenly_and_may_join_hang_or_die(english_model, triton):
    port = find_free_port()
    replicas = f"--triton={triton.address},localhost:{port}"
    with (
        Gateway("--model", english_model, replicas) as gateway,
        gateway.client(retry=False) as client,
    ):
        assert client.code("Gout.").codes
        with Triton(english_model.parent, port=port) as joined:
            warmup_count = joined.count_windows("small_en")
            wait_until(
                lambda: client.code("Gout.") and joined.count_windows("small_en") > warmup_count + 1
            )
            before = [each.count_windows("small_en") for each in (triton, joined)]
            for _ in range(40):
                client.code("Gout.")
            assert [each.count_windows("small_en") for each in (triton, joined)] == [
                n + 20 for n in before
            ]
            with BackgroundLoad(lambda _: client.code("Gout.")) as load:
                load.wait_for_results()
                with triton.close_gate():
                    wait_until(triton.count_blocked_instances)
                    load.wait_for_results()
                with joined.suspend():
                    wait_until(lambda: gateway.get_metric("triton_replicas", state="up") == 1)
                    load.wait_for_results()
                served = joined.count_windows("small_en")
                wait_until(lambda: joined.count_windows("small_en") > served + 20)
                joined.kill()
                load.wait_for_results(100)
    assert not load.errors
    assert all(result.codes and result.model.backbone for result in load.results)


def test_replicas_follow_dns_and_survive_a_failed_lookup(triton, monkeypatch):
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    up, down = ("127.0.0.1", triton.port), closed.getsockname()
    dns_results = [[down], [up, down], [], [up]]

    def resolve(host, port, **_):
        if not (found := dns_results.pop(0)):
            raise socket.gaierror
        return [(0, 0, 0, "", address) for address in found]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)

    async def refresh_repeatedly():
        pool = TritonReplicaPool(f"triton.test:{triton.port}", Settings(), Mock())
        while dns_results:
            await pool.refresh(["small_en"])
            seen.append(sorted(replica.has_version("small_en", 1) for replica in pool.replicas))

    seen = []
    asyncio.run(refresh_repeatedly())
    closed.close()
    assert seen == [[False], [False, True], [False, True], [True]]


def test_without_triton_the_gateway_is_alive_unready_and_recovers(english_model):
    port = find_free_port()
    with Gateway("--model", english_model, f"--triton=127.0.0.1:{port}") as gateway:

        def assert_down():
            wait_until(
                lambda: gateway.get_admin_status("/readyz") == 503 and not gateway.is_serving()
            )
            assert gateway.get_admin_status("/healthz") == 200
            assert gateway.post(json={"text": "Gout."}).status_code == 503
            for call in (
                client.code,
                lambda n: client.code_batch([n]),
                lambda n: list(client.code_stream([n])),
            ):
                with pytest.raises(UnavailableError, match="Triton cannot be reached"):
                    call("G")

        with gateway.client(retry=False) as client:
            assert_down()
            with Triton(english_model.parent, port=port) as triton:
                wait_until(
                    lambda: gateway.get_admin_status("/readyz") == 200 and gateway.is_serving()
                )
                assert client.code("Gout.").codes
                triton.kill()
                with pytest.raises(UnavailableError, match="Triton"):
                    client.code("Gout.")
                assert_down()
        assert not gateway.get_events("crash")
