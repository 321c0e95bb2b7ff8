"""A websocket to the cluster, with the trust, the proxy and the login of the API connection."""

import hashlib
import logging
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from tenure import __version__
from tenure.errors import FailedError
from tenure.model.cluster import ProxmoxAccess
from tenure.proxmox import tls
from tenure.proxmox.connection import refuse_untrusted, unreachable

# At level DEBUG the library logs the ticket, the token and every key that is typed. This logger is
# outside the tree of named ones, so that no logging set-up can turn it on.
_SILENT = logging.Logger("websocket", logging.CRITICAL + 1)


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """A redirect would take the login to another address."""
        return exc


async def open_websocket(
    access: ProxmoxAccess, ca_file: Path | None, url: str, path: str, login: Mapping[str, str]
) -> ClientConnection:
    """`url` is one of the cluster's. `path` may hold a ticket, so no error repeats it."""

    class Pinned(ClientConnection):
        async def handshake(self, *args: Any, **options: Any) -> None:
            certificate = self.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
            if access.fingerprint not in (None, hashlib.sha256(certificate).hexdigest()):
                raise ssl.SSLError(tls.WRONG_FINGERPRINT)
            await super().handshake(*args, **options)

    proxy, proxy_trust = tls.proxy_with_login(access)
    through: dict[str, Any] = {"proxy_ssl": proxy_trust} if proxy_trust else {}
    try:
        return await _Connect(
            f"wss{url.removeprefix('https')}/api2/json/{path}",
            ssl=tls.cluster_context(access, ca_file),
            proxy=proxy,
            additional_headers=login,
            user_agent_header=f"tenure/{__version__}",
            subprotocols=[Subprotocol("binary")],
            compression=None,
            close_timeout=2,
            logger=_SILENT,
            create_connection=Pinned,
            **through,
        )
    except InvalidStatus as error:
        answer = error.response
        raise FailedError(
            "console_failed",
            f"{url} refuses the console's websocket with HTTP {answer.status_code}.",
            "Try again. A proxy in front of Proxmox must pass websockets, and must send all "
            "requests of one client to one node.",
        ) from None
    except (OSError, WebSocketException) as error:
        refuse_untrusted(access, url, error)
        raise unreachable(access, {url: tls.reason(error)}) from None
