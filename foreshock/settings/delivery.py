"""Options that send alerts to other systems. Addresses and headers may hold secrets, so no message repeats one."""

import logging
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr, model_validator

from foreshock.settings.fields import Duration, Group, Repeatable, option
from foreshock.settings.running import Named
from foreshock.settings.serving import Serving

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+) *: *([ -~]*)", re.ASCII)


def http_address(address: SecretStr) -> SecretStr:
    text = address.get_secret_value().strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and text.isprintable()
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("write an address like https://HOST:PORT/PATH")
    return SecretStr(text)


def _service(address: SecretStr) -> SecretStr:
    try:
        import apprise
    except ImportError:
        raise ValueError("it needs the extra foreshock[notify]") from None
    # Its messages may repeat the address.
    logging.getLogger("apprise").disabled = True
    if not apprise.Apprise().add(address.get_secret_value().strip()):
        raise ValueError(
            "Apprise knows no such address; write one like slack://TOKEN/CHANNEL or mailtos://USER:KEY@HOST"
        )
    return SecretStr(address.get_secret_value().strip())


def _header(header: SecretStr) -> SecretStr:
    split_header(header)
    return header


def split_header(header: SecretStr) -> tuple[str, str]:
    """Its name and its value."""
    if not (match := _HEADER.fullmatch(header.get_secret_value().strip())):
        raise ValueError("write a header like 'Authorization: Bearer TOKEN', on one line and in ASCII")
    return match[1], match[2]


_Address = Annotated[SecretStr, AfterValidator(http_address)]
_Header = Annotated[SecretStr, AfterValidator(_header)]


class Delivery(Group):
    alertmanager: Repeatable[_Address] = option((), "Send alerts here; repeat for each instance of a cluster.", "URL")
    alertmanager_header: Repeatable[_Header] = option((), "Sent to every Alertmanager.", "NAME:VALUE")
    alertmanager_hold: Duration = option(
        "6m", "Least time that an alert stays firing, so that Alertmanager gets to notify.", "DURATION"
    )
    webhook: Repeatable[_Address] = option((), "Post alerts here as JSON.", "URL")
    webhook_header: Repeatable[_Header] = option((), "Sent to every webhook.", "NAME:VALUE")
    deliver: Literal["alerts", "situations"] = option("alerts", "What Alertmanager and webhooks get.")
    notify: Repeatable[Annotated[SecretStr, AfterValidator(_service)]] = option(
        (), "Send situations to this address of a chat, mail or paging service, as Apprise writes it.", "URL"
    )

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        for addresses, headers in (self.alertmanager, self.alertmanager_header), (self.webhook, self.webhook_header):
            in_address = any("@" in urlsplit(address.get_secret_value()).netloc for address in addresses)
            if in_address and any(split_header(header)[0].lower() == "authorization" for header in headers):
                raise ValueError("give a receiver a password in its address or an Authorization header, not both")
        return self


class SinkSettings(Delivery, Named, Serving): ...
