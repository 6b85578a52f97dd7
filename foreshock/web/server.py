"""The live page and its JSON API. Both only read."""

import asyncio
import hmac
import json
import logging
import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread
from typing import TYPE_CHECKING

from foreshock.connectors.store import Store
from foreshock.durations import FOREVER, SECOND
from foreshock.errors import InputError
from foreshock.feedback import Feedback
from foreshock.settings.serving import Serving, is_loopback
from foreshock.web.deployment import DeploymentView, Document
from foreshock.web.page import render

if TYPE_CHECKING:
    from aiohttp import web

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}

logger = logging.getLogger(__name__)


def _key(deployment: DeploymentView, query: Mapping[str, str]) -> Document | None:
    if "name" not in query:
        raise InputError("name is required")
    try:
        t = float(query["t"]) if "t" in query else None
    except ValueError:
        t = float("nan")
    if t is not None and not abs(t) < FOREVER / SECOND:
        raise InputError("t must be a time in seconds")
    found = deployment.timelines([(query["name"], t)])
    return next((s for s in found if any(s[part] for part in ("lanes", "incidents", "risks", "forecast"))), None)


_ROUTES: dict[str, Callable[[DeploymentView, Mapping[str, str]], Document | None]] = {
    "status": lambda deployment, _: deployment.status(),
    "incidents": lambda deployment, _: deployment.incidents(),
    "keys": lambda deployment, query: deployment.keys(query.get("q", "")),
    "key": _key,
    "graph": lambda deployment, _: deployment.graph(),
    "models": lambda deployment, _: deployment.models(),
}


@contextmanager
def serving(store: Store, settings: Serving, feedback: Feedback) -> Iterator[bool]:
    """Serve the page from a thread if the settings ask for it, and say whether they did."""
    if settings.serve is None:
        yield False
        return
    from aiohttp import web

    with _listen(*settings.serve) as listener, ThreadPoolExecutor(1) as reader:
        loop = asyncio.new_event_loop()
        runner = web.AppRunner(
            _application(DeploymentView(store), settings, reader), access_log=None, shutdown_timeout=1
        )

        async def start() -> None:
            await runner.setup()
            await web.SockSite(runner, listener).start()

        thread = Thread(target=loop.run_forever, name="page", daemon=True)
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result()
            host, port = settings.serve
            feedback.note(f"The live page is at http://{f'[{host}]' if ':' in host else host}:{port}/")
            yield True
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0].lower()
        raise InputError(f"--serve: cannot listen on {host}, port {port}: {reason}") from None


def _application(deployment: DeploymentView, settings: Serving, reader: ThreadPoolExecutor) -> "web.Application":
    from aiohttp import web

    page, token = render("Foreshock", "live", None), settings.serve_token

    def reply(status: int, document: Document, **headers: str) -> web.Response:
        text = json.dumps(document, allow_nan=False)
        return web.json_response(text=text, status=status, headers=_HEADERS | headers)

    def refusal(request: web.Request) -> web.Response | None:
        if token:
            offered = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(offered, f"Bearer {token.get_secret_value()}".encode()):
                return reply(401, {"error": "a valid token is required"}, **{"WWW-Authenticate": "Bearer"})
        elif not settings.serve_without_token and not is_loopback(request.url.host or ""):
            # Otherwise any site could read it, by pointing a name of its own at this machine.
            return reply(403, {"error": "under another name than localhost, it needs a token or --serve-without-token"})
        return None

    async def show(_: web.Request) -> web.Response:
        return web.Response(text=page, content_type="text/html", headers=_HEADERS | {"X-Frame-Options": "DENY"})

    async def answer(request: web.Request) -> web.Response:
        if (refused := refusal(request)) is not None:
            return refused
        if (route := _ROUTES.get(request.match_info["route"])) is None:
            return reply(404, {"error": f"the routes are {', '.join(_ROUTES)}"})
        try:
            document = await asyncio.wrap_future(reader.submit(route, deployment, request.query))
        except InputError as error:
            return reply(400, {"error": str(error)})
        except Exception as error:  # The store may be down; the page says so and tries again.
            logger.warning("The page cannot read the store: %r", error)
            return reply(503, {"error": "the store cannot be read; the server's log says why"})
        return reply(200, document) if document else reply(404, {"error": "nothing is known of that key"})

    application = web.Application()
    application.add_routes([web.get("/", show), web.get("/api/{route}", answer)])
    return application
