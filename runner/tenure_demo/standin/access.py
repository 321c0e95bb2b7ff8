"""Login and ACLs."""

import re
import time
from typing import Any
from urllib.parse import unquote

from fakepve import PveError, shapes
from fakepve.lxc import split_props

from tenure_demo.records import ROOT
from tenure_demo.standin.base import VM, Base, Values, route, split_token

_AGENT_PRIVILEGES = {
    f"VM.GuestAgent.{name}"
    for name in ("Audit", "FileRead", "FileWrite", "FileSystemMgmt", "Unrestricted")
}
_COMMON = {*shapes.PRIVILEGES, "SDN.Use", "Pool.Audit"} - _AGENT_PRIVILEGES - {"VM.Monitor"}
PRIVILEGES = {8: _COMMON | {"VM.Monitor"}, 9: _COMMON | _AGENT_PRIVILEGES}
AGENT_PRIVILEGE = {8: "VM.Monitor", 9: "VM.GuestAgent.Audit"}

_TOP_PATHS = ("/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms")


class Access(Base):
    def __init__(self) -> None:
        super().__init__()
        self.acl: dict[str, list[tuple[str, set[str]]]] = {}
        self.separated_tokens: set[str] = set()
        self.custom_roles: dict[str, set[str]] = {}

    def grant(self, user: str, path: str, *privileges: str) -> None:
        if unknown := set(privileges) - PRIVILEGES[self.settings.version]:
            raise ValueError(f"invalid privilege '{min(unknown)}'")
        super().grant(user, path, *privileges)

    def privileges(self, user: str, path: str) -> dict[str, int]:
        """What `user` holds on `path`, and for each whether it propagates."""
        owner = split_token(user)[0]
        held = self._granted(owner, path)
        if user in self.separated_tokens:
            return {name: flag for name, flag in self._granted(user, path).items() if name in held}
        return held

    def allowed(self, user: str, path: str, privilege: str) -> bool:
        return privilege in self.privileges(user, path)

    def authorise(self, user: str | None, template: str, method: Values, values: Values) -> None:
        rule = method.get("permissions")
        if self.settings.version == 8 and template.startswith(VM + "/agent/"):
            rule = {"check": ["perm", "/vms/{vmid}", ["VM.Monitor"]]}
        declared = (method.get("parameters") or {}).get("properties", {})
        self.check_permissions(user, rule, values, declared)

    def _authenticate(self, request: Any) -> Any:
        """Proxmox cuts the header at a `;`, decodes `%`, and splits it at the last `=`."""
        found = re.match(r"PVEAPIToken[= ]([^;]*)", request.headers.get("Authorization", ""))
        if request.path.endswith("/access/ticket"):
            return None
        if not found:
            if "PVEAuthCookie" not in request.cookies:
                raise PveError(401, "No ticket")
            return super()._authenticate(request)
        token_id, _, secret = unquote(found[1]).rpartition("=")
        if self.apitokens.get(token_id) != secret:
            raise PveError(401, "authentication failure")
        return token_id

    def _granted(self, who: str, path: str) -> dict[str, int]:
        if who == ROOT:
            return dict.fromkeys(PRIVILEGES[self.settings.version], 1)
        held = dict.fromkeys(self._inherited(who, path), 1)
        area, _, vmid = path.rpartition("/")
        if area == "/vms" and vmid.isdigit() and (pool := self._pool_of_vm(int(vmid))):
            return dict.fromkeys(self._inherited(who, f"/pool/{pool}"), 0) | held
        return held

    def _inherited(self, who: str, path: str) -> set[str]:
        """A grant on a deeper path replaces those above it."""
        grants = self.acl.get(who, [])
        while True:
            here = [privileges for where, privileges in grants if where == (path or "/")]
            if here or not path:
                return set().union(*here)
            path = path.rpartition("/")[0]

    def _check_bridge(self, user: str, nic: str) -> None:
        options = split_props(nic)[1]
        if "bridge" in options:
            vlan = f"/{options['tag']}" if "tag" in options else ""
            self.require(user, f"/sdn/zones/localnetwork/{options['bridge']}{vlan}", "SDN.Use")

    @route("GET", "/access/permissions")
    async def _permissions(self, values: Values, user: str) -> Values:
        who = values.get("userid", user)
        if who != user:
            self.require(user, "/access", "Sys.Audit")
        if "path" in values:
            return {values["path"]: self.privileges(who, values["path"])}
        paths = {*_TOP_PATHS, *(path for grants in self.acl.values() for path, _ in grants)}
        paths |= {f"/vms/{vmid}" for members in self.pools.values() for vmid in members}
        return {path: held for path in sorted(paths) if (held := self.privileges(who, path))}

    @route("GET", "/access/roles")
    async def _list_roles(self, _values: Values, _user: str) -> list[Values]:
        roles = {"Administrator": PRIVILEGES[self.settings.version], **self.custom_roles}
        return [
            {"roleid": name, "privs": ",".join(sorted(held))}
            | {"special": int(name not in self.custom_roles)}
            for name, held in roles.items()
        ]

    @route("POST", "/access/ticket")
    async def _log_in(self, values: Values, _user: None) -> Values:
        user, password = values["username"], values["password"]
        if "@" not in user:
            user += "@" + values.get("realm", "pam")
        session = self.tickets.get(password)
        renews = session and session["user"] == user and session["expires"] > time.time()
        if not renews and self.users.get(user) != password:
            raise PveError(401, "authentication failure")
        ticket, csrf = self.issue_ticket(user)
        return {"ticket": ticket, "CSRFPreventionToken": csrf, "username": user, "cap": {}}
