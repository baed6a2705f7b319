"""Test API keys, and TLS on both hops."""

import ssl

import httpx
import pytest
import trustme
from tests.support.servers import Gateway, Triton

from icdserve.client import Tls
from icdserve.errors import InputError, UnavailableError
from icdserve.wire_errors import AccessError

KEY = "0123456789abcdef-ehr"
GOUT = {"text": "Gout."}


@pytest.fixture(scope="module")
def pem_directory(tmp_path_factory):
    directory, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca")
    for name, issuer in {"server": authority, "ward": authority, "stranger": trustme.CA()}.items():
        issued = issuer.issue_cert("localhost", "127.0.0.1", common_name=name)
        issued.private_key_and_cert_chain_pem.write_to_path(directory / name)
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
        directory / "triton"
    )
    return directory


@pytest.fixture(scope="module")
def authenticated_gateway(english_model, chinese_model, pem_directory):
    (pem_directory / "keys").write_text(
        f"# callers\r\n\r\nehr: {KEY}\r\n{KEY[::-1]}\r\n", "utf-8-sig"
    )
    variables = {
        "ICDSERVE_MODEL": f"{english_model}:{chinese_model}",
        "ICDSERVE_API_KEYS_FILE": str(pem_directory / "keys"),
        "ICDSERVE_TLS_CERT": str(pem_directory / "server"),
        "ICDSERVE_TLS_KEY": str(pem_directory / "server"),
    }
    with Gateway(environment=variables) as gateway:
        yield gateway


@pytest.mark.parametrize(
    ("files", "named"),
    [(["empty"], "empty holds no PEM"), (["ca", "ward", "server"], "its unencrypted key")],
)
def test_an_invalid_pem_file_is_named(pem_directory, files, named):
    (pem_directory / "empty").write_text("not a certificate")
    with pytest.raises(InputError, match=named):
        Tls(*(pem_directory / name for name in files)).credentials()


def test_a_client_without_tls_gets_an_error_that_names_tls(authenticated_gateway):
    with (
        authenticated_gateway.client(retry=False) as client,
        pytest.raises(UnavailableError, match="TLS settings"),
    ):
        client.code("Gout.")


def create_client_context(pem_directory, certificate=None):
    context = ssl.create_default_context(cafile=pem_directory / "ca")
    if certificate:
        context.load_cert_chain(pem_directory / certificate)
    return context


def test_a_valid_key_is_accepted_and_audited_by_name(authenticated_gateway, pem_directory):
    with authenticated_gateway.client(api_key=KEY, tls=Tls(pem_directory / "ca")) as client:
        assert len(client.models()) == 2
        assert client.code("Gout.").codes
    for headers in ({"authorization": f"bearer {KEY}"}, {"x-api-key": KEY[::-1]}):
        assert authenticated_gateway.post(
            json=GOUT, headers=headers, verify=create_client_context(pem_directory)
        ).json()["codes"]
    assert [line["caller"] for line in authenticated_gateway.get_events("audit")[-3:]] == [
        "ehr",
        "ehr",
        "key-2",
    ]
    assert KEY not in authenticated_gateway.log


@pytest.mark.parametrize("key", ["", KEY[:-1], KEY + "0"])
def test_every_call_needs_a_key(authenticated_gateway, pem_directory, key):
    with authenticated_gateway.client(api_key=key, tls=Tls(pem_directory / "ca")) as client:
        calls = [
            client.code,
            lambda n: client.code_batch([n]),
            lambda n: list(client.code_stream([n])),
        ]
        for call in [*calls, lambda _: client.models()]:
            with pytest.raises(AccessError):
                call("G")
    options = {
        "headers": {"x-api-key": key},
        "verify": create_client_context(pem_directory),
        "trust_env": False,
    }
    for route in ("POST /v1/code", "POST /v1/code/batch", "GET /v1/models", "GET /metrics"):
        verb, path = route.split()
        assert httpx.request(verb, authenticated_gateway.http + path, **options).status_code == 401
    assert httpx.get(f"{authenticated_gateway.http}/readyz", **options).status_code == 200
    assert authenticated_gateway.get_events("audit")[-1]["status"] == "UNAUTHENTICATED"


def test_the_plain_port_serves_only_probes_and_metrics(authenticated_gateway):
    assert [
        authenticated_gateway.get_admin_status(path) for path in ("/healthz", "/readyz", "/metrics")
    ] == [200] * 3
    assert [
        authenticated_gateway.get_admin_status(path) for path in ("/", "/v1/models", "/v1/code")
    ] == [404] * 3
    with (
        authenticated_gateway.client(api_key=KEY, retry=False) as client,
        pytest.raises(UnavailableError),
    ):
        client.code("Gout.")


def test_mutual_tls_on_both_hops(english_model, pem_directory):
    server = [f"--grpc-server-{part}={pem_directory / 'triton'}" for part in ("cert", "key")]
    mutual = ["--grpc-use-ssl-mutual=true", f"--grpc-root-cert={pem_directory / 'ca'}", *server]
    with Triton(english_model.parent, *mutual) as triton:
        inner = [
            "--model",
            english_model,
            f"--triton=localhost:{triton.port}",
            "--triton-tls-ca",
            pem_directory / "ca",
        ]
        with Gateway(*inner) as without_certificate:
            assert without_certificate.get_admin_status("/readyz") == 503
        inner += [
            "--triton-tls-cert",
            pem_directory / "ward",
            "--triton-tls-key",
            pem_directory / "ward",
        ]
        outer = [
            "--tls-cert",
            pem_directory / "server",
            "--tls-key",
            pem_directory / "server",
            "--tls-client-ca",
            pem_directory / "ca",
        ]
        with Gateway(*inner, *outer) as gateway:
            with gateway.client(
                tls=Tls(pem_directory / "ca", pem_directory / "ward", pem_directory / "ward")
            ) as client:
                assert client.code("Gout.").codes
            assert gateway.post(
                json=GOUT, verify=create_client_context(pem_directory, "ward")
            ).json()["codes"]
            for name in (None, "stranger"):
                tls = Tls(
                    pem_directory / "ca",
                    name and pem_directory / name,
                    name and pem_directory / name,
                )
                with (
                    gateway.client(tls=tls, retry=False) as client,
                    pytest.raises(UnavailableError),
                ):
                    client.code("Gout.")
                with pytest.raises(httpx.TransportError):
                    gateway.post(json=GOUT, verify=create_client_context(pem_directory, name))
            assert [line["caller"] for line in gateway.get_events("audit")] == ["ward", "ward"]


def test_it_listens_on_loopback_and_connects_only_to_triton(on_triton, triton):
    assert on_triton.post(json=GOUT).status_code == 200
    sockets = [each for process in on_triton.list_processes() for each in process.net_connections()]
    listening = [each.laddr for each in sockets if each.status == "LISTEN"]
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    own = {address.port for address in listening}
    assert {each.raddr.port for each in sockets if each.raddr and each.laddr.port not in own} == {
        triton.port
    }
