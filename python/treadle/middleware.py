"""Makes each HTTP request a span, named by its method and its route, as in "GET /items/{id}".

The name never comes from the path, the query or a header, which hold ids and secrets.
"""

from __future__ import annotations

from typing import Any, Awaitable, Callable, Iterable, Iterator, MutableMapping, Optional

from ._marks import is_recording, span

__all__ = ["ASGIMiddleware", "WSGIMiddleware"]

# An ASGI scope or a WSGI environment.
Request = MutableMapping[str, Any]
RouteFinder = Callable[[Request], Optional[str]]

_METHODS = frozenset("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE".split())
# By this ending, `top --span` and `watch --span` know to wait for the real name.
_UNFINISHED = "(unfinished)"
_DJANGO_REQUEST = "treadle.django_request"


def _name(method: object, route: str | None) -> str:
    return f"{method if method in _METHODS else 'HTTP'} {route or '(no route)'}"


def _find(route: RouteFinder, request: Request) -> str | None:
    """The finder runs only during a recording, which must not fail a request."""
    try:
        return route(request)
    except Exception:
        return None


def _expose_django_requests(app: Any) -> None:
    """Django notes the route in its request object, which it otherwise shows to no wrapper."""
    if not hasattr(app, "load_middleware") or not hasattr(app, "request_class"):
        return
    request_class = app.request_class

    def create(source: Request, *args: Any, **kwargs: Any) -> Any:
        request = request_class(source, *args, **kwargs)
        if is_recording():
            source[_DJANGO_REQUEST] = request
        return request

    app.request_class = create


def _django_route(source: Request) -> str | None:
    """Takes the request out again, since the two refer to each other."""
    match = getattr(source.pop(_DJANGO_REQUEST, None), "resolver_match", None)
    return f"/{match.route.lstrip('^')}" if match else None


def _asgi_route(scope: Request) -> str | None:
    """Older versions of Starlette tell only the endpoint."""
    path: str | None = getattr(scope.get("route"), "path", None)
    return path or getattr(scope.get("endpoint"), "__qualname__", None) or _django_route(scope)


def _wsgi_route(environ: Request) -> str | None:
    rule = getattr(environ.get("werkzeug.request"), "url_rule", None)
    return getattr(rule, "rule", None) or _django_route(environ)


class ASGIMiddleware:
    """Knows the routes of FastAPI, Starlette and Django. For others, `route` reads the scope."""

    def __init__(self, app: Callable[..., Awaitable[None]], route: RouteFinder = _asgi_route):
        self.app = app
        self.route = route
        if route is _asgi_route:
            _expose_django_requests(app)

    async def __call__(self, scope: Request, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or not is_recording():
            return await self.app(scope, receive, send)
        request = span(_name(scope.get("method"), _UNFINISHED)).__enter__()
        try:
            await self.app(scope, receive, send)
        finally:
            request.end_as(_name(scope.get("method"), _find(self.route, scope)))


class WSGIMiddleware:
    """Knows the routes of Flask and Django. For others, `route` reads the environment."""

    def __init__(self, app: Callable[..., Iterable[bytes]], route: RouteFinder = _wsgi_route):
        self.app = app
        self.route = route
        if route is _wsgi_route:
            _expose_django_requests(app)

    def __call__(self, environ: Request, start_response: Callable[..., Any]) -> Iterable[bytes]:
        if not is_recording():
            return self.app(environ, start_response)
        method, route = environ.get("REQUEST_METHOD"), None

        # Flask forgets the request before it returns.
        def start(*args: Any, **kwargs: Any) -> Any:
            nonlocal route
            route = _find(self.route, environ)
            return start_response(*args, **kwargs)

        def end() -> None:
            request.end_as(_name(method, route))

        request = span(_name(method, _UNFINISHED)).__enter__()
        try:
            body = self.app(environ, start)
        except BaseException:
            end()
            raise
        # A server asks a list for its length and sends a file itself, so these stay as they are.
        files = environ.get("wsgi.file_wrapper")
        if hasattr(body, "__len__") or hasattr(body, "filelike") or type(body) is files:
            end()
            return body
        return _Body(body, end)


class _Body:
    """A response that is made while it is sent."""

    def __init__(self, body: Iterable[bytes], end: Callable[[], None]):
        self.body = body
        self.end = end

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.body)

    def close(self) -> None:
        try:
            if hasattr(self.body, "close"):
                self.body.close()
        finally:
            self.end()
