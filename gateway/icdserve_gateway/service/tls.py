"""Load the TLS certificates of the gRPC and HTTP ports."""

import ssl

import grpc

from icdserve.errors import InputError
from icdserve_gateway.settings import Settings


def create_ssl_context(settings: Settings) -> ssl.SSLContext | None:
    """Return the HTTP port's TLS context; None without TLS. Raises InputError for a bad file."""
    if not settings.tls_cert:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        if settings.tls_client_ca:
            context.load_verify_locations(settings.tls_client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise InputError(
            "Cannot use --tls-cert, --tls-key or --tls-client-ca. They must be PEM files, and the "
            f"key must be unencrypted and match the certificate: {error}"
        ) from error
    return context


def create_grpc_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    """Return the gRPC port's TLS credentials; None without TLS."""
    if not (settings.tls_cert and settings.tls_key):
        return None
    client_ca = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
    pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
    return grpc.ssl_server_credentials([pair], client_ca, require_client_auth=bool(client_ca))
