"""Signing in, by a link or by OpenID Connect, and signing out."""

import secrets
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps

from itsdangerous import BadData, URLSafeTimedSerializer
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from tenure.api import SESSION_LIFE
from tenure.errors import RefusedError, TenureError
from tenure.model.textfile import read_secret
from tenure.portal import guards
from tenure.portal.openid import Attempt, Provider
from tenure.portal.visit import SESSION_COOKIE, Arrival, Visit, redirect, status_of

CALLBACK_PATH = "/sign-in/openid/callback"

_LINK_COOKIE = "link"
_OPENID_COOKIE = "openid"
_ATTEMPT_SECONDS = 900

Page = Callable[[Arrival], Response]


def sign_in(arrival: Arrival, problem: TenureError | None = None) -> Response:
    return arrival.page(
        "sign_in.html",
        status_of(problem) if problem else 200,
        problem=problem,
        has_openid=arrival.site.file.site.portal.oidc is not None,
        next=guards.local_path(arrival.query("next")),
    )


def _limited(page: Page) -> Page:
    @wraps(page)
    def limited(arrival: Arrival) -> Response:
        limit, peer = arrival.portal.failed_sign_ins, arrival.request.client
        address = peer.host if peer else ""
        limit.check(address)
        try:
            return page(arrival)
        except HTTPException:
            limit.count(address)
            raise
        except TenureError as error:
            limit.count(address)
            return sign_in(arrival, error)

    return limited


def _asks_the_provider(page: Page) -> Page:
    @wraps(page)
    def bounded(arrival: Arrival) -> Response:
        with arrival.portal.openid_requests.held_by("anyone"):
            return page(arrival)

    return bounded


@_limited
def show_link(arrival: Arrival) -> Response:
    """A mail scanner or a chat's preview opens this too, so only the button uses the link up."""
    portal, token = arrival.portal, arrival.query("token")
    if (caller := portal.sessions(arrival.site).caller_of("link", token)) is None:
        raise RefusedError("bad_link", "This link has been used, or has expired.")
    cookie = guards.get_cookie(portal, arrival.request, _LINK_COOKIE) or secrets.token_urlsafe()
    csrf = guards.derived(cookie, "csrf")
    response = arrival.page("link.html", user=caller.user, token=token, csrf=csrf)
    guards.set_cookie(portal, response, _LINK_COOKIE, cookie, _ATTEMPT_SECONDS)
    return response


@_limited
def use_link(arrival: Arrival) -> Response:
    portal, request, form = arrival.portal, arrival.request, arrival.form
    guards.check_form(portal, request, form, guards.get_cookie(portal, request, _LINK_COOKIE))
    token = portal.sessions(arrival.site).begin_with_link(form.get("token", ""))
    return _enter(arrival, token, "/", _LINK_COOKIE)


@_asks_the_provider
@_limited
def leave_for_openid(arrival: Arrival) -> Response:
    attempt = Attempt(guards.local_path(arrival.query("next")))
    response = RedirectResponse(_provider(arrival).address_for(attempt), 303)
    cookie = _signer(arrival).dumps(asdict(attempt))
    guards.set_cookie(arrival.portal, response, _OPENID_COOKIE, cookie, _ATTEMPT_SECONDS)
    return response


@_asks_the_provider
@_limited
def return_from_openid(arrival: Arrival) -> Response:
    provider, hint = _provider(arrival), "Sign in again."
    cookie = guards.get_cookie(arrival.portal, arrival.request, _OPENID_COOKIE) or ""
    try:
        attempt = Attempt(**_signer(arrival).loads(cookie, max_age=_ATTEMPT_SECONDS))
    except BadData:
        attempt = None
    if attempt is None or not guards.is_same(arrival.query("state"), attempt.state):
        message = "This sign-in was not started in this browser, or took too long."
        raise RefusedError("openid_refused", message, hint)
    if not arrival.query("code") or arrival.query("iss") not in ("", provider.settings.issuer):
        raise RefusedError("openid_refused", "The sign-in service did not sign you in.", hint)
    claims = provider.claims(attempt, arrival.query("code"))
    token = arrival.portal.sessions(arrival.site).begin_with_openid(claims)
    return _enter(arrival, token, attempt.next, _OPENID_COOKIE)


def sign_out(visit: Visit) -> Response:
    visit.portal.sessions(visit.site).end(visit.token)
    response = redirect("/sign-in")
    guards.set_cookie(visit.portal, response, SESSION_COOKIE, "", 0)
    return response


def _enter(arrival: Arrival, token: str, path: str, spent_cookie: str) -> Response:
    portal, response = arrival.portal, redirect(path)
    if earlier := guards.get_cookie(portal, arrival.request, SESSION_COOKIE):
        portal.sessions(arrival.site).end(earlier)
    guards.set_cookie(portal, response, SESSION_COOKIE, token, int(SESSION_LIFE.total_seconds()))
    guards.set_cookie(portal, response, spent_cookie, "", 0)
    return response


def _provider(arrival: Arrival) -> Provider:
    file = arrival.site.file
    if (settings := file.site.portal.oidc) is None:
        raise HTTPException(404)
    path = settings.client_secret_file
    secret = read_secret(file.resolve(path)) if path else None
    return Provider(settings, secret, arrival.portal.url + CALLBACK_PATH)


def _signer(arrival: Arrival) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(arrival.portal.secret, salt="openid")
