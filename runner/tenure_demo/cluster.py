"""A stand-in Proxmox VE cluster on loopback, served from a background thread."""

import asyncio
import contextlib
import dataclasses
import secrets
import tempfile
import threading
import uuid
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from aiohttp import web

from tenure_demo import population
from tenure_demo.certs import shared_certificates
from tenure_demo.control.admin import Admin
from tenure_demo.control.consoles import Consoles
from tenure_demo.control.faults import Faults
from tenure_demo.control.handle import on_loop
from tenure_demo.control.history import History
from tenure_demo.records import TOKEN_ID, USER, Connection, Guest, Request, Settings, Task
from tenure_demo.standin import StandIn
from tenure_demo.standin.base import copy_of, split_token


class Cluster(Admin, Consoles, Faults, History):
    """Reads and steers a running stand-in. Any thread may use it, hooks included."""

    def __init__(self, pve: StandIn, loop: asyncio.AbstractEventLoop, where: Connection) -> None:
        super().__init__(pve, loop)
        self.connection = where
        self.url, self.ca_file, self.fingerprint = where.url, where.ca_file, where.fingerprint
        self.token_id, self.token_secret = where.token_id, where.token_secret
        self.token_file, self.user, self.password = where.token_file, where.user, where.password

    @property
    def requests(self) -> list[Request]:
        """Every request so far, refused and dropped ones included, in order of arrival."""
        return list(self._pve.request_log)

    @property
    def writes(self) -> list[Request]:
        return [request for request in self.requests if request.is_write]

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Request]]:
        """Gives a list that holds, once the block has ended, the requests made during it."""
        first, made = len(self._pve.request_log), list[Request]()
        try:
            yield made
        finally:
            made += self._pve.request_log[first:]

    @on_loop
    def guest(self, vmid: int) -> Guest:
        return copy_of(self._existing(vmid))

    @on_loop
    def guests(self) -> dict[int, Guest]:
        """Every guest by VMID, templates included."""
        return {guest.vmid: copy_of(guest) for guest in self._pve._guests()}

    @on_loop
    def tasks(self) -> list[Task]:
        """The tasks that the API started, also those that the history has forgotten."""
        by_hand = self._pve.tasks_added_by_hand
        records = [task for task in self._pve.tasks.values() if task["upid"] not in by_hand]
        return [Task(t["upid"], t["type"], t["id"], t.get("exitstatus")) for t in records]

    @on_loop
    def volumes(self) -> set[str]:
        """The ID of every disk and file on every storage."""
        return {f"{name}:{x}" for name in self._pve.storages for x in self._pve._volumes(name)}

    @on_loop
    def rename_token(self, token_id: str) -> None:
        """Replace the token and its user by `token_id`, with the same secret and grants."""
        user = split_token(token_id)[0]
        self._pve.acl[user] = self._pve.acl.pop(self.user, [])
        self._pve.users[user] = self._pve.users.pop(self.user)
        self._pve.apitokens[token_id] = self._pve.apitokens.pop(self.token_id)
        self.token_id, self.user = token_id, user
        self.connection = dataclasses.replace(self.connection, token_id=token_id, user=user)

    @on_loop
    def tune(self, /, **settings: Any) -> None:
        """Change fields of `Settings`. The listing starts again from the present state."""
        self._pve.apply_settings(dataclasses.replace(self._pve.settings, **settings))

    @on_loop
    def refresh_listing(self) -> None:
        """Let a lagging listing catch up now."""
        self._pve.report_statistics()

    def wait_for_tasks(self) -> None:
        async def all_ended() -> None:
            while self._pve.workers:
                await asyncio.wait(self._pve.workers.values())

        self._await(all_ended())

    @on_loop
    def _fill(self, settings: Settings, populated: bool, granted: bool, fillers: int) -> None:
        self._pve.apply_settings(settings)
        self._pve.users[self.user] = self.password
        self.add_token(self.token_id, self.token_secret)
        if populated:
            population.add_standard_population(self)
            for node in population.NODES:
                self.add_task("startall", node=node, at=self.now() - timedelta(days=30))
        if populated and granted:
            population.grant_least_privilege(self, settings.version)
        population.add_fillers(self, fillers)
        self.refresh_listing()


@contextlib.contextmanager
def running_cluster(
    folder: Path | None = None,
    *,
    populated: bool = True,
    granted: bool = True,
    fillers: int = 0,
    **settings: Any,
) -> Iterator[Cluster]:
    """Serve a cluster for the length of the block. `settings` are fields of `Settings`.

    The CA and the token are written to `folder`, or to a temporary one. Without `granted` the
    token logs in and may do nothing; without `populated` there is one node and no guest.
    An exception in a hook or in the stand-in itself is raised when the block ends.
    """
    with contextlib.ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        loop, pve = stack.enter_context(_background_loop()), StandIn()
        serving = _serving(pve)
        port = asyncio.run_coroutine_threadsafe(serving.__aenter__(), loop).result()
        cluster = Cluster(pve, loop, _write_credentials(folder, port))
        stack.callback(lambda: cluster._await(serving.__aexit__(None, None, None)))
        cluster._fill(Settings(**settings), populated, granted, fillers)
        yield cluster
    if pve.crashes:
        raise pve.crashes[0]


@contextlib.contextmanager
def _background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="stand-in", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextlib.asynccontextmanager
async def _serving(pve: StandIn) -> AsyncIterator[int]:
    async def serve(request: web.BaseRequest) -> web.Response:
        try:
            return await pve.serve(request)
        except ConnectionError:  # the client died while sending
            return web.Response(status=400)
        except Exception as error:
            pve.crashes.append(error)
            raise

    # pveproxy closes idle connections after five seconds too.
    http = web.Server(serve, access_log=None, keepalive_timeout=5)
    listener = await asyncio.get_running_loop().create_server(
        http, "127.0.0.1", 0, ssl=shared_certificates().server_context, backlog=1024
    )
    yield listener.sockets[0].getsockname()[1]
    listener.close()
    for connection in http.connections:
        if connection.transport:
            connection.transport.abort()
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, asyncio.sleep(0), return_exceptions=True)


def _write_credentials(folder: Path, port: int) -> Connection:
    certificates, secret = shared_certificates(), str(uuid.uuid4())
    folder.mkdir(parents=True, exist_ok=True)
    ca_file, token_file = folder.resolve() / "pve-root-ca.pem", folder.resolve() / "token"
    ca_file.write_bytes(certificates.ca_pem)
    token_file.touch(mode=0o600)
    token_file.write_text(secret + "\n")
    return Connection(
        url=f"https://127.0.0.1:{port}",
        ca_file=ca_file,
        fingerprint=certificates.fingerprint,
        token_id=TOKEN_ID,
        token_secret=secret,
        token_file=token_file,
        user=USER,
        password=secrets.token_hex(12),
    )
