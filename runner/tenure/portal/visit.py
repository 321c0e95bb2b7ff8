"""One request, from its guards to its page or its error."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from tenure.api import Client, OpenSite, Profile
from tenure.errors import TenureError
from tenure.model.caller import Caller
from tenure.portal import guards
from tenure.portal.rendering import render
from tenure.portal.state import Portal

log = logging.getLogger(__name__)

SESSION_COOKIE = "session"

_STATUS_OF_CODE = {
    "no_such_vm": 404,
    "no_such_job": 404,
    "too_many": 429,
    "too_often": 429,
    "busy": 409,
}
_STATUS = {"invalid": 400, "refused": 403, "failed": 503}
_TITLES = {
    400: "That cannot be done",
    403: "That is not allowed",
    404: "Not found",
    429: "Too many requests",
    503: "That did not work",
}


@dataclass
class Arrival:
    """A request of someone who need not be signed in."""

    portal: Portal
    site: OpenSite
    request: Request
    form: dict[str, str]

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        shared = {"me": None, "form": self.form, "now": self.portal.clock.now(), "problem": None}
        return HTMLResponse(render(template, shared | values), status)

    def problem_page(self, error: TenureError) -> Response:
        status = status_of(error)
        title = _TITLES.get(status, "That cannot be done now")
        return self.page("problem.html", status, title=title, problem=error)


@dataclass
class Visit(Arrival):
    """A request of someone who is signed in."""

    caller: Caller
    token: str

    @cached_property
    def client(self) -> Client:
        return self.portal.reader(self.site, self.caller)

    @cached_property
    def me(self) -> Profile:
        return self.client.profile()

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        shared = {
            "me": self.me,
            "path": self.request.url.path,
            "csrf": guards.derived(self.token, "csrf"),
            # It tells a form that was sent twice from one that was filled in twice.
            "once": secrets.token_hex(8),
        }
        return super().page(template, status, **shared | values)


Endpoint = Callable[[Request], Awaitable[Response]]


def status_of(error: TenureError) -> int:
    return _STATUS_OF_CODE.get(error.code) or _STATUS[error.status]


def redirect(path: str, **query: str | None) -> Response:
    given = {name: value for name, value in query.items() if value}
    return RedirectResponse(f"{path}?{urlencode(given)}" if given else path, 303)


def session_of(
    portal: Portal, site: OpenSite, connection: HTTPConnection
) -> tuple[Caller, str] | None:
    token = guards.get_cookie(portal, connection, SESSION_COOKIE)
    caller = portal.sessions(site).caller_of("session", token) if token else None
    return (caller, token) if caller and token else None


def public(page: Callable[[Arrival], Response]) -> Endpoint:
    """Pages run in threads, since the client blocks."""

    def answer(request: Request, form: dict[str, str]) -> Response:
        portal: Portal = request.app.state.portal
        try:
            site = portal.site()
            site.ledger()
        except TenureError as error:
            raise _unavailable(error) from None
        arrival = Arrival(portal, site, request, form)
        try:
            return page(arrival)
        except TenureError as error:
            return arrival.problem_page(error)

    async def endpoint(request: Request) -> Response:
        form = await guards.read_form(request) if request.method == "POST" else {}
        return await run_in_threadpool(answer, request, form)

    return endpoint


def signed_in(page: Callable[[Visit], Response]) -> Endpoint:
    """It needs a session, and for a POST that session's CSRF token."""

    def answer(arrival: Arrival) -> Response:
        portal, request = arrival.portal, arrival.request
        try:
            session = session_of(portal, arrival.site, request)
        except TenureError as error:
            raise _unavailable(error) from None
        if session is None:
            comes_back = request.method == "GET" and request.url.path != "/"
            return redirect("/sign-in", next=request.url.path if comes_back else None)
        visit = Visit(portal, arrival.site, request, arrival.form, *session)
        if request.method == "POST":
            guards.check_form(portal, request, visit.form, visit.token)
        try:
            with portal.requests.held_by(visit.caller.user):
                return page(visit)
        except TenureError as error:
            return visit.problem_page(error)

    return public(answer)


def plain_error(request: Request, error: Exception) -> Response:
    """For what goes wrong before, or outside, a page. It says nothing of the site."""
    status, text, headers = 500, "Something went wrong. The portal's log has the cause.", None
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, error.headers
    if status == 404:
        text = "There is no such page."
    title = _TITLES.get(status, "That did not work")
    values = {"me": None, "title": title, "problem": {"message": text, "hint": ""}}
    return HTMLResponse(render("problem.html", values), status, headers)


def _unavailable(error: TenureError) -> HTTPException:
    """The cause names files and hosts, which are not for a visitor who may be anyone."""
    log.error("%s", error)
    return HTTPException(503, "The portal cannot read its site file or its ledger. Tell an admin.")
