"""Puts the styles, the scripts and some data into one HTML document that fetches nothing from elsewhere."""

import base64
import hashlib
import html
import json
from importlib.resources import files

_STATIC = files("foreshock.web") / "static"


def render(title: str, entry: str, data: object) -> str:
    """The page calls `start(data)` of the module `static/<entry>.js`. Modules import each other by bare name."""
    modules = {
        path.name.removesuffix(".js"): f"data:text/javascript;base64,{base64.b64encode(path.read_bytes()).decode()}"
        for path in sorted(_STATIC.iterdir(), key=lambda path: path.name)
        if path.name.endswith(".js")
    }
    # With no `<` in it, nothing in the data can end its element.
    text = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    nonce = hashlib.sha256(text.encode()).hexdigest()
    # Trusted types make the browser refuse to turn any string into markup, whatever the scripts do.
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{html.escape(title)}</title>
<link rel="icon" href="data:,">
<style nonce="{nonce}">{(_STATIC / "page.css").read_text("utf-8")}</style>
<script type="importmap" nonce="{nonce}">{json.dumps({"imports": modules})}</script>
<script type="application/json" id="data">{text}</script>
<script type="module" nonce="{nonce}">
import {{ start }} from "{entry}";
start(JSON.parse(document.getElementById("data").textContent));
</script>
</head>
<body><noscript>This page needs JavaScript.</noscript></body>
</html>
"""
