"""The one `requests` session through which proxmoxer sends everything.

proxmoxer's own HTTPS backend is not used. Its password login bypasses the session, and so a pinned
certificate. It drops Proxmox's error messages and returns HTML as data. Importing it silences
urllib3's warnings for the whole process.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests
import urllib3
from proxmoxer.core import ProxmoxResource
from requests.adapters import HTTPAdapter

from tenure import __version__
from tenure.model.cluster import ProxmoxAccess
from tenure.proxmox import tls

LOGIN_PATH = ("access", "ticket")

_CONNECT_SECONDS = 5
# Above the 30 s for which a node forwards a request, so that Proxmox gives up first and says so.
_WRITE_SECONDS = 35
# A write that hangs and the look that follows it stay under a minute together.
_READ_SECONDS = 20


class NoDataError(Exception):
    """An answer that holds no data: a refusal, or a page that is not the API's."""

    def __init__(self, response: requests.Response) -> None:
        answer = _json_object(response)
        self.status = response.status_code
        self.is_html = "html" in response.headers.get("Content-Type", "")
        # Older versions give the cause as the reason phrase only, and a proxy may replace that.
        self.text = str(answer.get("message") or response.reason or f"HTTP {self.status}").strip()
        if isinstance(errors := answer.get("errors"), dict):
            self.text += " " + "; ".join(f"{key}: {why}".strip() for key, why in errors.items())
        super().__init__(self.text)


class Session(requests.Session):
    def __init__(self, access: ProxmoxAccess, ca_file: Path | None) -> None:
        super().__init__()
        self.login_headers: Mapping[str, str] = {}
        self.last_date: str | None = None
        """The Date header of the last answer that was not a web page."""
        # Where there is another URL, a read leaves half of its time for that one.
        self._read_seconds = _READ_SECONDS / min(len(access.url), 2)
        self.adapters.clear()
        self.mount("https://", _Adapter(tls.pool_manager(access, ca_file)))

    def api_at(self, url: str) -> Any:
        """proxmoxer's root resource for one of the cluster's URLs."""
        return ProxmoxResource(base_url=f"{url}/api2/json", session=self, serializer=_Serializer)

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        """Straight to the adapter: no cookies, redirects, proxy variables or .netrc apply."""
        seconds = self._read_seconds if method == "GET" else _WRITE_SECONDS
        headers = {} if url.endswith("/".join(LOGIN_PATH)) else dict(self.login_headers)
        headers["User-Agent"] = f"tenure/{__version__}"
        if method in ("POST", "PUT"):
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        request = requests.Request(method, url, headers, *args, **options).prepare()
        response = self.get_adapter(url).send(request, timeout=(_CONNECT_SECONDS, seconds))
        if "html" not in response.headers.get("Content-Type", ""):
            self.last_date = response.headers.get("Date", self.last_date)
        if response.status_code != 200:
            raise NoDataError(response)
        return response


class _Adapter(HTTPAdapter):
    """Leaves TLS and the proxy to our pools. requests would add certifi's CAs to the site's."""

    def __init__(self, pools: urllib3.PoolManager) -> None:
        super().__init__()
        self.poolmanager = pools

    def get_connection_with_tls_context(self, request: Any, *_args: Any, **_options: Any) -> Any:
        return self.poolmanager.connection_from_url(request.url)

    def cert_verify(self, *_args: Any, **_options: Any) -> None:
        pass


class _Serializer:
    @staticmethod
    def loads(response: requests.Response) -> Any:
        answer = _json_object(response)
        if "data" not in answer:
            raise NoDataError(response)
        return answer["data"]


def _json_object(response: requests.Response) -> dict[str, Any]:
    try:
        answer = json.loads(response.content)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}
