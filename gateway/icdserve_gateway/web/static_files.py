"""Serve the page's files from memory, with no API key, since the user enters the key there."""

import gzip
import hashlib
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _CONTENT_SECURITY_POLICY,
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    # Revalidated on every load, so that an upgrade never mixes old modules with new.
    "cache-control": "no-cache",
    "vary": "accept-encoding",
}


class _StaticFile:
    def __init__(self, path: Path) -> None:
        self._body = path.read_bytes()
        self._gzipped_body = gzip.compress(self._body, mtime=0)
        self._media_type = _MEDIA_TYPES[path.suffix]
        self._etag = (
            f'W/"{hashlib.sha256(self._body + _CONTENT_SECURITY_POLICY.encode()).hexdigest()[:16]}"'
        )

    def create_response(self, request: Request) -> Response:
        headers = _HEADERS | {"etag": self._etag}
        if self._etag in request.headers.get("if-none-match", ""):
            return Response(None, 304, headers)
        if "gzip" in request.headers.get("accept-encoding", ""):
            headers["content-encoding"] = "gzip"
            return Response(self._gzipped_body, 200, headers, self._media_type)
        return Response(self._body, 200, headers, self._media_type)


def create_static_routes() -> list[Route]:
    """Return the routes of `/` and `/static/{name}`."""
    files = {
        path.name: _StaticFile(path)
        for path in _STATIC_DIRECTORY.iterdir()
        if path.suffix in _MEDIA_TYPES
    }
    index = files.pop("index.html")

    async def get_index(request: Request) -> Response:
        return index.create_response(request)

    async def get_file(request: Request) -> Response:
        if file := files.get(request.path_params["name"]):
            return file.create_response(request)
        raise HTTPException(404)

    return [Route("/", get_index), Route("/static/{name}", get_file)]
