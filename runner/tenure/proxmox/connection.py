"""Requests to the cluster: login, the next URL when one is down, retries, and the errors."""

import logging
import os
import re
import ssl
import string
import threading
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from requests import RequestException
from urllib3.exceptions import HTTPError

from tenure.clock import Clock
from tenure.errors import InvalidError, TenureError
from tenure.model.cluster import ProxmoxAccess
from tenure.proxmox.calls import Method, Params
from tenure.proxmox.errors import ForbiddenError, NoAnswerError, ProxmoxError, UnreachableError
from tenure.proxmox.session import LOGIN_PATH, NoDataError, Session
from tenure.proxmox.tls import WRONG_FINGERPRINT, NotConnectedError, reason

log = logging.getLogger(__name__)

_READ_RETRY_SECONDS = 15
_READ_ATTEMPTS = 6
_TICKET_SECONDS = 3600
# proxmoxer passes `..` and `/` on, and drops an empty segment. A task's ID ends with a user's name,
# which may hold anything but white space, `:` and `/`.
_SEGMENT = re.compile(r"\w[\w.:@!+-]*|UPID:[^\s/]+", re.ASCII)
# An IP set's entry is named by its subnet or its alias, and only these may hold a slash.
_IP_SET_ENTRY = re.compile(
    r"(?:\d+(?:\.\d+){3}|[\da-f]*:[\da-f:.]*)(?:/\d+)?|(?:dc|guest)/\w[\w-]*", re.ASCII
)
# Proxmox cuts a token or a ticket at `;`, and then decodes `%xx` in it.
_SAFE_IN_LOGIN = string.punctuation.replace(";", "").replace("%", "")
_SECRET_PARAMS = ("cipassword", "password")
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy")


class Connection:
    def __init__(
        self, access: ProxmoxAccess, secret: str, ca_file: Path | None, clock: Clock
    ) -> None:
        if access.token_id and not (secret.isascii() and secret.isprintable()):
            raise InvalidError(
                "bad_secret", "The token's secret contains an invalid character.", "Copy it again."
            )
        self.url = access.url[0]
        """The URL that answered last."""
        self._access = access
        self._secret = secret
        self._clock = clock
        self._session = Session(access, ca_file)
        self._slots = threading.BoundedSemaphore(access.parallel)
        self._login_lock = threading.Lock()
        self._ticket_ends: float | None = None
        if access.token_id:
            token = f"{_quoted(access.token_id, _SAFE_IN_LOGIN)}={secret}"
            self._session.login_headers = {"Authorization": f"PVEAPIToken={token}"}

    @property
    def cluster_time(self) -> datetime | None:
        """The cluster's clock at its last answer, in UTC. None if no answer has told it."""
        try:
            moment = parsedate_to_datetime(self._session.last_date or "")
        except ValueError:
            return None
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)

    @property
    def login_headers(self) -> Mapping[str, str]:
        """What the last request has logged in with."""
        return self._session.login_headers

    def close(self) -> None:
        self._session.close()

    def get(self, *path: str | int, **params: str | int | bool | None) -> Any:
        return self.request("GET", path, params)

    def request(self, method: Method, path: Sequence[str | int], params: Params) -> Any:
        """Return the answer's `data`. Only a read is sent again after it may have arrived."""
        segments = [_escaped(segment) for segment in path]
        started, attempt = self._clock.monotonic(), 1
        while True:
            try:
                return self._authenticated(method, segments, params)
            except (NoAnswerError, ProxmoxError) as error:
                may_pass = isinstance(error, NoAnswerError) or error.is_passing_fault
                out_of_time = self._clock.monotonic() - started > _READ_RETRY_SECONDS
                if method != "GET" or not may_pass or attempt == _READ_ATTEMPTS or out_of_time:
                    raise
            self._clock.sleep(0.05 * 2**attempt)
            attempt += 1

    def _authenticated(self, method: Method, path: Sequence[str], params: Params) -> Any:
        if self._access.token_id:
            return self._send(method, path, params)
        ticket = self._ticket()
        try:
            return self._send(method, path, params)
        except InvalidError as error:
            if error.code != "login_failed":
                raise
        self._ticket(rejected=ticket)
        return self._send(method, path, params)

    def _ticket(self, rejected: Mapping[str, str] | None = None) -> Mapping[str, str]:
        """Log in, unless the session has a ticket that is still good."""
        with self._login_lock:
            now, ends = self._clock.monotonic(), self._ticket_ends
            if ends is None or now > ends or self._session.login_headers is rejected:
                self._session.login_headers = self._log_in()
                self._ticket_ends = now + _TICKET_SECONDS
            return self._session.login_headers

    def _log_in(self) -> dict[str, str]:
        login = {"username": self._access.user, "password": self._secret}
        ticket = self._send("POST", LOGIN_PATH, login)
        if not isinstance(ticket, dict) or ticket.get("NeedTFA") or "ticket" not in ticket:
            raise InvalidError(
                "login_failed",
                f"{self._access.user} needs more than a password to log in.",
                "Use an API token.",
            )
        return {
            "Cookie": f"PVEAuthCookie={_quoted(ticket['ticket'], _SAFE_IN_LOGIN)}",
            "CSRFPreventionToken": ticket["CSRFPreventionToken"],
        }

    def _send(self, method: Method, path: Sequence[str], params: Params) -> Any:
        form = {
            key: int(value) if isinstance(value, bool) else value
            for key, value in params.items()
            if value is not None
        }
        log.debug("%s /%s %s", method, "/".join(path), masked(form) or "")
        failures = {}
        for url in dict.fromkeys((self.url, *self._access.url)):
            send = getattr(self._session.api_at(url), method.lower())
            try:
                with self._slots:
                    data = send(*path, **form)
            except NotConnectedError as error:
                refuse_untrusted(self._access, url, error.cause)
                failures[url] = str(error)
            except (RequestException, HTTPError) as error:
                urls = self._access.url
                self.url = urls[(urls.index(url) + 1) % len(urls)]
                raise NoAnswerError(f"Proxmox at {url} did not answer ({reason(error)}).") from None
            except NoDataError as answer:
                self.url = url
                raise self._error_for(answer) from None
            else:
                self.url = url
                return data
        raise unreachable(self._access, failures)

    def _error_for(self, answer: NoDataError) -> TenureError:
        status, text = answer.status, answer.text
        if status == 401:
            return InvalidError(
                "login_failed",
                f"Proxmox rejects the login of {self._access.token_id or self._access.user}.",
                "Check the token or password, and that it has not expired.",
            )
        if status == 403:
            return ForbiddenError(text)
        if status == 595:
            return UnreachableError(f"A node of the cluster cannot be reached: {text}.")
        # A proxy's error page says nothing of what became of the request behind it.
        if (status >= 500 and answer.is_html) or status in (502, 503, 504, 596, 597, 599):
            return NoAnswerError(f"A node of the cluster did not answer: {text}.")
        if status < 400 or status in (404, 405):
            return InvalidError(
                "not_proxmox",
                f"{self.url} answers with HTTP {status} and something that is not Proxmox's API.",
                "Check proxmox.url, and any proxy or login page in front of it.",
            )
        return ProxmoxError(text, status)


def masked(params: Mapping[str, Any]) -> dict[str, Any]:
    return {key: "********" if key in _SECRET_PARAMS else value for key, value in params.items()}


def unreachable(access: ProxmoxAccess, failures: Mapping[str, str]) -> UnreachableError:
    """`failures` has the reason for each URL that was tried."""
    tried = " or ".join(f"{url} ({why})" for url, why in failures.items())
    if access.proxy_address:
        tried += f" through the proxy {access.proxy_address}"
    elif variable := next((name for name in _PROXY_VARIABLES if os.environ.get(name)), None):
        tried += (
            f". tenure ignores {variable}: to use a proxy, set proxmox.proxy "
            "(--proxy for init, and proxy in an inventory file)"
        )
    return UnreachableError(f"Proxmox cannot be reached at {tried}.")


def refuse_untrusted(access: ProxmoxAccess, url: str, cause: BaseException) -> None:
    if isinstance(cause, ssl.SSLCertVerificationError):
        proxy = access.proxy_address or ""
        whose = f"{url}, or of the proxy {proxy}," if proxy.startswith("https:") else url
        raise InvalidError(
            "untrusted_certificate",
            f"The certificate of {whose} is not trusted: {cause.verify_message.rstrip('.')}.",
            "Set ca_file to the cluster's pve-root-ca.pem, and use a name that the "
            "certificate lists.",
        ) from None
    if WRONG_FINGERPRINT in str(cause):
        raise InvalidError(
            "untrusted_certificate",
            f"The certificate of {url} does not have the fingerprint in the site file.",
            "If it was renewed, compare it on the node and update proxmox.fingerprint.",
        ) from None


def _escaped(segment: str | int) -> str:
    if not (_SEGMENT.fullmatch(str(segment)) or _IP_SET_ENTRY.fullmatch(str(segment))):
        raise InvalidError("bad_path", f"{segment!r} cannot be part of an API path.")
    return _quoted(str(segment), ":@!")


def _quoted(text: str, safe: str) -> str:
    """Quote text that holds a user's name, which Proxmox keeps as one byte for each character."""
    return quote(text, safe, "latin-1" if max(text, default="") <= "\xff" else "utf-8")
