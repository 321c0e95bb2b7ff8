"""HTTPS to the cluster: TLS, login, the next URL when one is down, and honest failures.

This uses urllib3 and not proxmoxer, whose password login cannot be given a TLS context or a pinned
certificate, and which drops error messages, passes `..` in paths and returns HTML as data.
"""

import json
import logging
import re
import ssl
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlencode

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, SSLError

from tenure.clock import Clock
from tenure.errors import InvalidError
from tenure.model.cluster import ProxmoxAccess
from tenure.model.textfile import read_text
from tenure.proxmox.errors import ForbiddenError, NoAnswerError, ProxmoxError, UnreachableError

Method = Literal["GET", "POST", "PUT", "DELETE"]
Params = Mapping[str, str | int | bool | None]

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
# Above the 30 s for which a node forwards a request, so that Proxmox gives up first and says so.
_WRITE_SECONDS = 35
# A write that hangs and the look that follows it stay under a minute together.
_READ_SECONDS = 20
_READ_RETRY_SECONDS = 15
_READ_ATTEMPTS = 6
_TICKET_SECONDS = 3600
_SEGMENT = re.compile(r"\w[\w.:@!+-]*", re.ASCII)
_SECRET_PARAMS = ("cipassword", "password")


class Connection:
    def __init__(
        self, access: ProxmoxAccess, secret: str, ca_file: Path | None, clock: Clock
    ) -> None:
        if access.token_id and not (secret.isascii() and secret.isprintable()):
            raise InvalidError(
                "bad_secret", "The token's secret has a stray character.", "Copy it again."
            )
        self.url = access.url[0]
        """The URL that answered last."""
        self._access = access
        self._secret = secret
        self._clock = clock
        self._pool = _pool_manager(access, ca_file)
        self._slots = threading.BoundedSemaphore(access.parallel)
        self._login_lock = threading.Lock()
        self._ticket: tuple[float, dict[str, str]] | None = None

    def close(self) -> None:
        self._pool.clear()

    def get(self, *path: str | int, **params: str | int | bool | None) -> Any:
        return self.request("GET", path, params)

    def request(self, method: Method, path: Sequence[str | int], params: Params) -> Any:
        """Return the answer's `data`. Only a read is sent again after it may have arrived."""
        for segment in path:
            if not _SEGMENT.fullmatch(str(segment)):
                raise InvalidError("bad_path", f"{segment!r} cannot be part of an API path.")
        route = "/" + "/".join(quote(str(segment), safe=":@!") for segment in path)
        started, attempt = self._clock.monotonic(), 1
        while True:
            try:
                return self._authenticated(method, route, params)
            except NoAnswerError:
                out_of_time = self._clock.monotonic() - started > _READ_RETRY_SECONDS
                if method != "GET" or attempt == _READ_ATTEMPTS or out_of_time:
                    raise
            self._clock.sleep(0.05 * 2**attempt)
            attempt += 1

    def _authenticated(self, method: Method, route: str, params: Params) -> Any:
        headers = self._credentials()
        response = self._send(method, route, params, headers)
        if response.status == 401 and not self._access.token_id:
            response = self._send(method, route, params, self._credentials(rejected=headers))
        return self._data(response)

    def _credentials(self, rejected: dict[str, str] | None = None) -> dict[str, str]:
        if self._access.token_id:
            return {"Authorization": f"PVEAPIToken={self._access.token_id}={self._secret}"}
        with self._login_lock:
            now = self._clock.monotonic()
            if not self._ticket or self._ticket[1] is rejected or now > self._ticket[0]:
                self._ticket = (now + _TICKET_SECONDS, self._log_in())
            return self._ticket[1]

    def _log_in(self) -> dict[str, str]:
        login = {"username": self._access.user, "password": self._secret}
        ticket = self._data(self._send("POST", "/access/ticket", login, {}))
        if not isinstance(ticket, dict) or ticket.get("NeedTFA") or "ticket" not in ticket:
            raise InvalidError(
                "login_failed",
                f"{self._access.user} needs more than a password to log in.",
                "Use an API token.",
            )
        return {
            "Cookie": f"PVEAuthCookie={ticket['ticket']}",
            "CSRFPreventionToken": ticket["CSRFPreventionToken"],
        }

    def _send(
        self, method: Method, route: str, params: Params, headers: dict[str, str]
    ) -> urllib3.BaseHTTPResponse:
        form = {
            key: int(value) if isinstance(value, bool) else value
            for key, value in params.items()
            if value is not None
        }
        log.debug("%s %s %s", method, route, masked(form) or "")
        body = None
        if method in ("POST", "PUT"):
            body = urlencode(form)
            headers = headers | {"Content-Type": "application/x-www-form-urlencoded"}
        elif form:
            route += "?" + urlencode(form)
        # Where there is another URL, a read leaves half of its time for that one.
        read_seconds = _READ_SECONDS / min(len(self._access.url), 2)
        patience = read_seconds if method == "GET" else _WRITE_SECONDS
        timeout = urllib3.Timeout(connect=_CONNECT_SECONDS, read=patience)
        failures = []
        for url in dict.fromkeys((self.url, *self._access.url)):
            try:
                with self._slots:
                    response = self._pool.request(
                        method,
                        f"{url}/api2/json{route}",
                        body=body,
                        headers=headers,
                        timeout=timeout,
                    )
            except ConnectTimeoutError as error:  # Also a refused connection or an unknown name.
                failures.append(f"{url} ({_reason(error)})")
            except HTTPError as error:
                raise self._broken(url, error) from None
            else:
                self.url = url
                return response
        raise UnreachableError(f"Proxmox cannot be reached at {' or '.join(failures)}.")

    def _broken(self, url: str, error: HTTPError) -> Exception:
        cause = error.args[0] if error.args else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return InvalidError(
                "untrusted_certificate",
                f"The certificate of {url} is not trusted: {cause.verify_message.rstrip('.')}.",
                "Set ca_file to the cluster's pve-root-ca.pem, and use a name that the "
                "certificate lists.",
            )
        if isinstance(error, SSLError) and "Fingerprints did not match" in str(error):
            return InvalidError(
                "untrusted_certificate",
                f"The certificate of {url} does not have the fingerprint in the site file.",
                "If it was renewed, compare it on the node and update proxmox.fingerprint.",
            )
        urls = self._access.url
        self.url = urls[(urls.index(url) + 1) % len(urls)]
        return NoAnswerError(f"Proxmox at {url} did not answer ({_reason(error)}).")

    def _data(self, response: urllib3.BaseHTTPResponse) -> Any:
        try:
            answer = json.loads(response.data)
        except ValueError:
            answer = None
        answer = answer if isinstance(answer, dict) else {}
        status = response.status
        if status == 200 and "data" in answer:
            return answer["data"]
        # Older versions give the cause as the reason phrase only, and a proxy may replace that.
        text = str(answer.get("message") or response.reason or f"HTTP {status}").strip()
        if isinstance(errors := answer.get("errors"), dict):
            text += " " + "; ".join(f"{key}: {value}".strip() for key, value in errors.items())
        if status == 401:
            raise InvalidError(
                "login_failed",
                f"Proxmox rejects the login of {self._access.token_id or self._access.user}.",
                "Check the token or password, and that it has not expired.",
            )
        if status == 403:
            raise ForbiddenError(text)
        if status == 595:
            raise UnreachableError(f"A node of the cluster cannot be reached: {text}.")
        # A proxy's error page says nothing of what became of the request behind it.
        from_proxy = status >= 500 and "html" in response.headers.get("Content-Type", "")
        if from_proxy or status in (502, 503, 504, 596, 597, 599):
            raise NoAnswerError(f"A node of the cluster did not answer: {text}.")
        if status < 400 or status in (404, 405):
            raise InvalidError(
                "not_proxmox",
                f"{self.url} answers with HTTP {status} and something that is not Proxmox's API.",
                "Check proxmox.url, and any proxy or login page in front of it.",
            )
        raise ProxmoxError(text, status)


def masked(params: Mapping[str, Any]) -> dict[str, Any]:
    return {key: "********" if key in _SECRET_PARAMS else value for key, value in params.items()}


def _reason(error: BaseException) -> str:
    cause = error.__cause__ or error.__context__
    if isinstance(cause, TimeoutError):
        return "timed out"
    return str(getattr(cause, "strerror", None) or cause or error)


def _pool_manager(access: ProxmoxAccess, ca_file: Path | None) -> urllib3.PoolManager:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Not ssl.create_default_context: from Python 3.13 its strict mode rejects a CA that has no
    # key-usage extension, and the CA of many clusters has none.
    if access.insecure or access.fingerprint:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    elif ca_file is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=_certificates(ca_file))
        except (ssl.SSLError, ValueError):
            raise InvalidError(
                "bad_ca_file",
                f"{ca_file} holds no PEM certificate.",
                "Copy /etc/pve/pve-root-ca.pem from a node.",
            ) from None
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return urllib3.PoolManager(
        maxsize=access.parallel,
        retries=False,
        ssl_context=context,
        cert_reqs=context.verify_mode,
        assert_fingerprint=access.fingerprint,
    )


def _certificates(ca_file: Path) -> str:
    return read_text(ca_file).encode("ascii", "ignore").decode()
