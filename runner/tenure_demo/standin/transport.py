"""HTTP: the order of Proxmox's checks, the request log, and faults and hooks on the wire."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from email.utils import formatdate
from fnmatch import fnmatchcase
from functools import cached_property
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from fakepve import PveError, TaskError, schema
from fakepve.routing import param_error
from fakepve.server import collect

from tenure_demo.records import NO_USER_NAME, Request
from tenure_demo.standin.base import HANDLER_NAMES, Base, Page, Values

_PREFIX = "/api2/json"
_LARGE_WRITE_BYTES = 1500
_Handler = Callable[[Values, str | None], Awaitable[Any]]


class HangUpError(Exception):
    """Close the connection without an answer."""


@dataclass
class Rule:
    """Something to do at matching requests. A response from `act` replaces the real one."""

    method: str
    pattern: str
    act: Callable[[Request], Awaitable[web.Response | None]]
    times: int | None
    skip: int
    fired: int = 0

    def claims(self, request: Request) -> bool:
        if self.fired == self.times or not fnmatchcase(request.path, self.pattern):
            return False
        if not (
            request.is_write if self.method == "WRITE" else self.method in ("*", request.method)
        ):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.fired += 1
        return True


class Transport(Base):
    def __init__(self) -> None:
        super().__init__()
        self.request_log: list[Request] = []
        self.rules_before: list[Rule] = []
        self.rules_after: list[Rule] = []

    async def serve(self, http: web.BaseRequest) -> web.Response:
        request = Request(http.method, http.path.removeprefix(_PREFIX), await _parameters(http))
        self.request_log.append(request)
        try:
            response = await self._respond(http, request)
        except HangUpError:
            if http.transport:
                http.transport.abort()
            return web.Response()
        request.status = response.status
        response.headers["Date"] = formatdate(self.now(), usegmt=True)
        if response.status >= 400:
            response.force_close()
        return response

    def refusal(self, status: int, message: str, errors: Values | None = None) -> web.Response:
        body: Values = {"data": None}
        if self.settings.version > 8:
            body["message"] = message + "\n"
        if errors:
            body["errors"] = errors
        return web.json_response(body, status=status, reason=message.splitlines()[0])

    async def _respond(self, http: web.BaseRequest, request: Request) -> web.Response:
        settings = self.settings
        if settings.latency:
            await asyncio.sleep(settings.latency)
        if self.chance.random() < settings.drop_rate:
            raise HangUpError
        try:
            request.user = self._authenticate(http)
            response = await _apply_rules(self.rules_before, request)
            if response is None:
                if (http.content_length or 0) > _LARGE_WRITE_BYTES:
                    self.refuse_at_times(NO_USER_NAME, settings.no_user_name_rate, NO_USER_NAME)
                response = await self._dispatch(request, http.path)
        except PveError as error:
            if error.status == 401:
                await self.pause(3)
            response = self.refusal(error.status, error.message, error.errors)
        except TaskError as error:
            response = self.refusal(500, str(error))
        replacement = await _apply_rules(self.rules_after, request)
        if self.chance.random() < settings.lost_answer_rate:
            raise HangUpError
        return response if replacement is None else replacement

    async def _dispatch(self, request: Request, full_path: str) -> web.Response:
        match = _match(request.path) if full_path.startswith(_PREFIX) else None
        # fakepve would invent a success for what it does not model, and so hide a client's bug.
        handler = self._handlers.get((request.method, match.template)) if match else None
        if not match or not handler:
            raise PveError(501, f"Method '{request.method} {request.path}' not implemented")
        method = match.methods[request.method]
        values = request.params | match.params
        self.authorise(request.user, match.template, method, values)
        if values.get("node") == "localhost":
            values["node"] = next(iter(self.nodes))
        elif "node" in match.params:
            self._check_node_is_reachable(match.params["node"])
        data = await handler(_validated(method.get("parameters") or {}, values), request.user)
        return web.json_response(vars(data) if isinstance(data, Page) else {"data": data})

    def _check_node_is_reachable(self, node: str) -> None:
        if node not in self.nodes:
            cause = f"failed to get address info for: {node}: Name or service not known"
            raise PveError(500, f"hostname lookup '{node}' failed - {cause}")
        if not self.nodes[node]["online"]:
            raise PveError(595, "No route to host")

    @cached_property
    def _handlers(self) -> dict[tuple[str, str], _Handler]:
        """fakepve's handlers, then ours over them. Its own router is too slow to build per test."""
        handlers: dict[tuple[str, str], _Handler] = {}
        for name in dir(type(self)):
            if name.startswith("_routes_"):
                handlers |= {(verb, path): call for verb, path, call in getattr(self, name)()}

        def add_route(verb: str, path: str, call: _Handler) -> None:
            handlers[verb, path] = call

        self._lxc_routes(SimpleNamespace(add_route=add_route), "/nodes/{node}")
        return handlers | {key: getattr(self, name) for key, name in HANDLER_NAMES.items()}

    def _lxc_handler(self, handler: Callable[[str | None, Values], Awaitable[Any]]) -> _Handler:
        return lambda values, user: handler(user, values)


def _match(path: str) -> Any:
    """An address in an IP set takes the rest of the path, so that it can have a `/`."""
    entry = re.fullmatch(r"(.*/firewall/ipset/[^/]+)/(.+)", path)
    match = schema.load().match(f"{entry[1]}/cidr" if entry else path)
    if match and entry:
        match.params["cidr"] = entry[2]
    return match


async def _apply_rules(rules: list[Rule], request: Request) -> web.Response | None:
    for rule in list(rules):
        if rule.claims(request) and (response := await rule.act(request)) is not None:
            return response
    return None


async def _parameters(http: web.BaseRequest) -> Values:
    query: Values = collect(http.query.items())
    body = await http.text()
    if body and http.content_type == "application/json":
        return query | dict(json.loads(body))
    return query | dict(collect(parse_qsl(body, keep_blank_values=True)))


def _validated(parameters: Values, values: Values) -> Values:
    checked: Values
    checked, errors = schema.validate(parameters, values)
    declared = parameters.get("properties", {})
    for name, value in values.items():
        if declared.get(name, {}).get("type") == "boolean" and value not in ("0", "1", 0, 1):
            errors[name] = f"type check ('boolean') failed - got '{value}'"
    if errors:
        raise param_error(**errors)
    return checked
