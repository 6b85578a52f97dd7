"""Options of the live page."""

import ipaddress
import re
from typing import Self

from pydantic import SecretStr, model_validator

from foreshock.settings.fields import ListenAddress, WebAddress
from foreshock.settings.options import STREAMS, Group, Topic, Use, option

_TOKEN = re.compile(r"[!-~]{16,}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_token(token: SecretStr | None, name: str) -> None:
    if token is not None and not _TOKEN.fullmatch(token.get_secret_value()):
        raise ValueError(f"{name} must be at least 16 ASCII characters, with no spaces")


class Linking(Group):
    use = Use(Topic.DELIVERY, STREAMS, shapes_result=False)

    link: WebAddress | None = option(
        None, "A search of your logs, with {key}, {start} and {end} in it, for notices and the page.", "TEMPLATE"
    )


class Serving(Group):
    use = Use(Topic.PAGE, (*STREAMS, "demo", "serve"), shapes_result=False)

    serve: ListenAddress | None = option(
        None, "Serve the live page here. The host is 127.0.0.1 unless given.", "[HOST:]PORT"
    )
    serve_token: SecretStr | None = option(None, "What readers of the live page must present.", "CONFIG")
    serve_without_token: bool = option(False, "Let anyone who can reach --serve read the page.")
    page_url: str | None = option(
        None,
        "Where people reach the live page, for the links in notifications.",
        "URL",
        pattern=r"^https?://[!-~]+$",
        also=("handover",),
    )

    @property
    def page_address(self) -> str | None:
        if self.page_url or not self.serve or self.serve[0] in ("0.0.0.0", "::"):
            return self.page_url and self.page_url.partition("#")[0].rstrip("/") + "/"
        host, port = self.serve
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/"

    @model_validator(mode="after")
    def _guard(self) -> Self:
        check_token(self.serve_token, "FORESHOCK_SERVE_TOKEN")
        if self.serve and not (is_loopback(self.serve[0]) or self.serve_token or self.serve_without_token):
            raise ValueError(
                f"--serve {self.serve[0]} shows your events to the network: "
                "set FORESHOCK_SERVE_TOKEN, or give --serve-without-token"
            )
        return self
