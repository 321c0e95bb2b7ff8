"""Runs the portal on a socket until it is told to stop."""

import logging
import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn

from tenure.api import Runner
from tenure.errors import InvalidError
from tenure.model.portal import is_loopback
from tenure.model.sitefile import SiteFile
from tenure.portal.app import application
from tenure.portal.state import Portal
from tenure.text import counted

log = logging.getLogger(__name__)

_MOST_CONNECTIONS = 1000
_LARGEST_CONSOLE_MESSAGE = 2**20


def listen(address: str, file: SiteFile) -> tuple[socket.socket, str]:
    """Return the socket, and its URL. Port 0 takes any free one."""
    host, _, port = address.rpartition(":")
    bare_host = host.removeprefix("[").removesuffix("]")
    if not (bare_host and port.isascii() and port.isdecimal() and len(port) < 6):
        hint = "Write it like 127.0.0.1:8080."
        raise InvalidError("bad_value", f"{address!r} is not an address and a port.", hint)
    if not is_loopback(bare_host) and not (file.site.portal.url or "").startswith("https:"):
        raise InvalidError(
            "needs_https",
            f"{host} is not a loopback address, and portal.url does not start with https://.",
            "Put the portal behind a proxy that speaks HTTPS, and set portal.url to its address.",
        )
    family = socket.AF_INET6 if ":" in bare_host else socket.AF_INET
    try:
        listener = socket.create_server((bare_host, int(port)), family=family)
    except (OSError, OverflowError) as error:
        message = f"The portal cannot listen on {address}: {error}."
        raise InvalidError(
            "cannot_listen", message, "Choose another address with --listen."
        ) from None
    # Connections inherit it. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{host}:{listener.getsockname()[1]}"


def server_for(portal: Portal) -> uvicorn.Server:
    portal.sessions(portal.site()).announce(portal.url)
    config = uvicorn.Config(
        application(portal),
        log_config=None,
        log_level="warning",
        access_log=False,  # It would hold sign-in links.
        server_header=False,
        lifespan="off",
        limit_concurrency=_MOST_CONNECTIONS,
        ws_max_size=_LARGEST_CONSOLE_MESSAGE,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


def serve(
    file: SiteFile, address: str, new_runner: Callable[[], Runner], on_ready: Callable[[str], None]
) -> None:
    """After Ctrl-C or SIGTERM it takes no more requests, and lets its jobs finish."""
    listener, url = listen(address, file)
    with listener, closing(Portal(file, url, new_runner)) as portal:
        server = server_for(portal)
        # uvicorn raises the signal again once it has stopped, which would end the jobs' threads.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            on_ready(portal.url)
            server.run([listener])
        if running := portal.jobs.running():
            log.warning("Waiting for %s to finish.", counted(len(running), "job"))
            for job in running:
                job.wait()
