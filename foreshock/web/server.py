"""Serves the live page and its JSON API."""

import hmac
import json
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Thread
from typing import TYPE_CHECKING, Any

from foreshock.basics.errors import InputError
from foreshock.basics.progress import Feedback
from foreshock.connectors.sockets import bound
from foreshock.connectors.store import Store
from foreshock.settings.serving import Serving, is_loopback
from foreshock.web.deployment import DeploymentView
from foreshock.web.page import render
from foreshock.web.published import Document
from foreshock.web.routes import ACTIONS, QUESTIONS, Route

if TYPE_CHECKING:
    from aiohttp import web

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}
_LONGEST_REQUEST = 32_768
"""A key of 4,096 bytes takes three times that in an address."""

logger = logging.getLogger(__name__)


@contextmanager
def serving(store: Store, settings: Serving, feedback: Feedback) -> Iterator[bool]:
    """Serve the page from a thread if the settings ask for it, and say whether they did."""
    if settings.serve is None:
        yield False
        return
    import asyncio

    from aiohttp import web

    with bound("--serve", *settings.serve) as listener, ThreadPoolExecutor(1) as reader:
        loop = asyncio.new_event_loop()
        runner = web.AppRunner(
            _application(DeploymentView(store), settings, reader),
            access_log=None,
            shutdown_timeout=1,
            max_line_size=_LONGEST_REQUEST,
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


def _application(deployment: DeploymentView, settings: Serving, reader: ThreadPoolExecutor) -> "web.Application":
    import asyncio

    from aiohttp import web

    page, token = render("Foreshock", "live", {"actions": bool(settings.serve_token)}), settings.serve_token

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
        if (route := QUESTIONS.get(name := request.match_info["route"])) is None:
            return reply(404, {"error": f"the routes are {', '.join(QUESTIONS)}"})
        return await carry_out(route, request.query, name)

    async def act(request: web.Request) -> web.Response:
        # The token travels in a header that no other site can make a browser send, and never in a cookie.
        if not token:
            return reply(403, {"error": "actions are off, since the server has no FORESHOCK_SERVE_TOKEN"})
        if (refused := refusal(request)) is not None:
            return refused
        with suppress(ValueError, LookupError, RecursionError):
            if isinstance(body := await request.json(), dict):
                return await carry_out(ACTIONS[request.match_info["route"]], body, "subject")
        return reply(400, {"error": "the body must be a JSON object"})

    def take_turn(route: Route, given: Mapping[str, Any]) -> Document | None:
        deployment.published.turn()
        document = route(deployment, given)
        if route in ACTIONS.values():
            deployment.published.forget()
        return document

    async def carry_out(route: Route, given: Mapping[str, Any], subject: str) -> web.Response:
        try:
            document = await asyncio.wrap_future(reader.submit(take_turn, route, given))
        except InputError as error:
            return reply(400, {"error": str(error)})
        except Exception as error:  # The store may be down; the page says so and tries again.
            logger.warning("The page cannot use the store: %r", error)
            return reply(503, {"error": "the store cannot be read or written; the server's log says why"})
        return reply(200, document) if document else reply(404, {"error": f"nothing is known of that {subject}"})

    application = web.Application()
    application.add_routes([web.get("/", show), web.get("/api/{route}", answer)])
    application.add_routes([web.post(f"/api/{{route:{'|'.join(ACTIONS)}}}", act)])
    return application
