"""Links from a notification to the live page."""

from urllib.parse import urlencode

from foreshock.connectors.sinks.outbox import Alert


def link_to(record: Alert, page: str | None) -> str | None:
    if not page:
        return None
    if "situation" in record:
        return f"{page}#situation?{urlencode({'id': record['situation']})}"
    if record.get("group"):
        return f"{page}#group?{urlencode({'name': record['group']})}"
    about = {"name": record["key"], "t": record["t"], "incident": record["incident"]}
    return f"{page}#key?{urlencode(about)}" if record["key"] else f"{page}#health"
