"""Serve the web page: its static files, the search of a code set, and the page's own routes."""

from starlette.routing import Route

from icdserve_gateway.http.routing import Handler, create_api_route
from icdserve_gateway.service.service import Service
from icdserve_gateway.web.annotations import AnnotationHandler
from icdserve_gateway.web.documents import handle_upload
from icdserve_gateway.web.search import SearchHandler
from icdserve_gateway.web.static_files import create_static_routes


def create_web_routes(service: Service) -> list[Route]:
    """Return the page's routes. Those under `/page/` change with it, and are not public API."""
    handlers: list[tuple[str, str, Handler]] = [
        ("/v1/codes/search", "SearchCodes", SearchHandler().handle_request),
        ("/page/annotations", "AnnotateNote", AnnotationHandler().handle_request),
        ("/page/documents", "ReadDocuments", handle_upload),
    ]
    return [
        *(create_api_route(service, "POST", *each) for each in handlers),
        *create_static_routes(),
    ]
