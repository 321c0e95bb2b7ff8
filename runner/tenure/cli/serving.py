"""Starts the portal, whose libraries are an extra that need not be installed."""

import logging
import sys
from collections.abc import Callable
from importlib.util import find_spec

from tenure.errors import InvalidError
from tenure.launcher.launch import Launcher
from tenure.model.sitefile import SiteFile

_LIBRARIES = ("authlib", "itsdangerous", "joserfc", "starlette", "uvicorn")


def require_portal() -> None:
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise InvalidError(
            "no_portal_extra",
            f"The portal needs {', '.join(missing)}.",
            "Install tenure with the portal extra. In a clone, run: pip install '.[portal]'",
        )


def serve(file: SiteFile, address: str, on_ready: Callable[[str], None]) -> None:
    require_portal()
    from tenure.portal import serve as server

    logging.basicConfig(stream=sys.stderr, format="%(asctime)s %(levelname)s %(message)s")
    server.serve(file, address, Launcher, on_ready)
