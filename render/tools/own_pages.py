"""Keeping other web pages away from a viser server. A browser lets any page open a websocket to this computer."""

import contextlib
import http
import ipaddress
import socket
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from websockets import Headers, Request, Response
from websockets.asyncio import server

Answer = Callable[[server.ServerConnection, Request], Response | None]


@contextlib.contextmanager
def only_for_own_pages(host: str) -> Iterator[None]:
    """Make a viser server that starts in this block, on `host`, answer only its own pages. viser has no such option."""
    serve = server.serve

    def serve_guarded(*arguments: Any, process_request: Answer, **options: Any) -> server.Server:
        def answer(connection: server.ServerConnection, request: Request) -> Response | None:
            if _is_own(request.headers, host):
                return process_request(connection, request)
            return connection.respond(http.HTTPStatus.FORBIDDEN, "Open the address that mjxsim printed.\n")

        return serve(*arguments, process_request=answer, **options)  # type: ignore[return-value]

    with mock.patch.object(server, "serve", serve_guarded):
        yield


def _is_own(headers: Headers, host: str) -> bool:
    try:
        (address,) = headers.get_all("Host")
        name = urlsplit(f"//{address}").hostname or ""
        origins = {urlsplit(origin).netloc for origin in headers.get_all("Origin")}
        # Another site could point its own name at this computer, and so be its own origin.
        if name not in ("localhost", host.lower(), socket.gethostname().lower()):
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return origins <= {address}
