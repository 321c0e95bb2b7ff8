"""What every request and response passes: headers, origin, body size, cookies and CSRF."""

import hmac
from urllib.parse import parse_qsl, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tenure.portal.state import Portal

MAX_BODY_BYTES = 64 * 1024
_MOST_FIELDS = 100

_HEADERS = {
    # noVNC draws some updates, and the guest's cursor, from data: URLs.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # A sign-in link's query must not travel on. With no-referrer, forms would send no Origin.
    "Referrer-Policy": "strict-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class SecurityHeaders:
    def __init__(self, app: ASGIApp, *, is_https: bool) -> None:
        self._app = app
        strict = {"Strict-Transport-Security": "max-age=31536000"} if is_https else {}
        self._headers = _HEADERS | strict

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(self._headers)
                # Files are checked before each use, so an upgrade shows at once.
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        await self._app(scope, receive, with_headers)


def is_own_origin(portal: Portal, connection: HTTPConnection) -> bool:
    """On loopback, a tunnel may give the portal another name or port."""
    origin = connection.headers.get("origin")
    as_reached = f"http://{connection.headers.get('host')}"
    return origin == portal.url or (not portal.is_https and origin == as_reached)


async def read_form(request: Request) -> dict[str, str]:
    """The values of a repeated field are joined by commas."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The form exceeds the limit of {MAX_BODY_BYTES:,} bytes.")
    try:
        pairs = parse_qsl(body.decode(), max_num_fields=_MOST_FIELDS, errors="strict")
    except ValueError:
        raise HTTPException(400, "The form is not UTF-8, or has too many fields.") from None
    form: dict[str, str] = {}
    for name, value in pairs:
        if value := value.strip():
            form[name] = f"{form[name]},{value}" if name in form else value
    return form


def derived(token: str, purpose: str) -> str:
    """A value that only the holder of a cookie can know, and that every portal agrees on."""
    return hmac.new(token.encode(), purpose.encode(), "sha256").hexdigest()


def is_same(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(), expected.encode())


def check_form(portal: Portal, request: Request, form: dict[str, str], cookie: str | None) -> None:
    """Refuse a form that another site has made this browser send."""
    if "origin" in request.headers and not is_own_origin(portal, request):
        raise HTTPException(403, f"The form was not sent from {portal.url}. Nothing was changed.")
    if not cookie or not is_same(form.get("csrf"), derived(cookie, "csrf")):
        raise HTTPException(403, "The form is out of date. Go back, reload the page and try again.")


def get_cookie(portal: Portal, connection: HTTPConnection, name: str) -> str | None:
    return connection.cookies.get(_cookie_name(portal, name))


def set_cookie(portal: Portal, response: Response, name: str, value: str, seconds: int) -> None:
    """With 0 seconds, it is removed. Lax, so that a link in a mail finds its reader signed in."""
    response.set_cookie(
        _cookie_name(portal, name),
        value,
        max_age=seconds,
        secure=portal.is_https,
        httponly=True,
        samesite="lax",
    )


def _cookie_name(portal: Portal, name: str) -> str:
    """The prefix keeps a VM under the same domain from planting a cookie."""
    return f"__Host-tenure-{name}" if portal.is_https else f"tenure-{name}"


def local_path(target: str | None) -> str:
    """Where to go after signing in: a page of the portal, whatever was asked."""
    if target and target.isascii() and target.isprintable() and "\\" not in target:
        is_path = target.startswith("/") and not target.startswith("//")
        if is_path and len(target) < 500 and not urlsplit(target).netloc:
            return target
    return "/"
