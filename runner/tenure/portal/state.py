"""What one `serve` keeps in memory. Nothing here is needed again after it has been killed."""

import os
import secrets
import threading
from collections.abc import Callable
from pathlib import Path

from tenure.api import Client, InProcess, KeptMonths, OpenSite, Runner, Sessions
from tenure.clock import Clock
from tenure.errors import InvalidError
from tenure.files import make_shared_file, make_state_folder
from tenure.model.caller import Caller
from tenure.model.portal import NOVNC_ENTRY
from tenure.model.sitefile import SiteFile, load_site
from tenure.model.textfile import read_secret
from tenure.portal import limits
from tenure.portal.jobs import JobBoard

_SHORTEST_SECRET = 32


class Portal:
    def __init__(
        self,
        file: SiteFile,
        listens_at: str,
        new_runner: Callable[[], Runner],
        clock: Clock | None = None,
    ) -> None:
        self.url = file.site.portal.url or listens_at
        self.clock = clock or Clock()
        self.secret = _secret_of(file)
        novnc = file.resolve(file.site.portal.novnc)
        self.novnc = novnc if (novnc / NOVNC_ENTRY).is_file() else None
        self.jobs = JobBoard(new_runner)
        self.failed_sign_ins = limits.FailureLimit(self.clock)
        loading = "Your other pages are still loading."
        self.requests = limits.AtOnce(limits.MOST_REQUESTS_OF_A_USER, loading)
        self.searches = limits.AtOnce(limits.MOST_SEARCHES_OF_A_USER, loading)
        self.openid_requests = limits.AtOnce(
            limits.MOST_OPENID_REQUESTS, "The sign-in service is slow to answer."
        )
        self.months = KeptMonths()
        self._loading = threading.Lock()
        self._site = self._open(file)
        self._read_from: list[bytes | None] = []

    @property
    def is_https(self) -> bool:
        return self.url.startswith("https:")

    def site(self) -> OpenSite:
        """As its files are now, so that a change of rights holds from the next request on."""
        with self._loading:
            file = self._site.file
            contents = [_content(path) for path in _files_of(file)]
            if contents != self._read_from:
                # The earlier one is not closed, since other requests may still be using it.
                self._site, self._read_from = self._open(load_site(file.path)), contents
            return self._site

    def sessions(self, site: OpenSite) -> Sessions:
        return Sessions(site.file, site.ledger(), self.clock)

    def reader(self, site: OpenSite, caller: Caller) -> Client:
        """A client for questions. Jobs get one of their own, from the `JobBoard`."""
        return Client(site, caller, InProcess())

    def close(self) -> None:
        self._site.close()

    def _open(self, file: SiteFile) -> OpenSite:
        return OpenSite(file, clock=self.clock, shares_reads=True)


def _files_of(file: SiteFile) -> list[Path]:
    return [file.path, file.resolve(file.site.people)] if file.site.people else [file.path]


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None  # `load_site` says why.


def _secret_of(file: SiteFile) -> str:
    if named := file.site.portal.secret_file:
        path = file.resolve(named)
    else:
        path = make_state_folder(file.state_dir, "portal") / "secret"
        if not path.exists():
            _make_secret(path)
    if len(secret := read_secret(path)) < _SHORTEST_SECRET:
        raise InvalidError(
            "bad_secret",
            f"The secret in {path} has fewer than {_SHORTEST_SECRET} characters.",
            "Make one with: openssl rand -hex 32",
        )
    return secret


def _make_secret(path: Path) -> None:
    """It appears whole, and where two portals start together the first one's stays."""
    draft = path.with_name(f".secret-{secrets.token_hex(4)}")
    make_shared_file(draft)
    try:
        draft.write_text(secrets.token_hex(32))
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink()
