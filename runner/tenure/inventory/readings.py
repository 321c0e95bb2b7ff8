"""Asks the cluster all that an inventory needs: one request a guest, and at most five more."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tenure.errors import FailedError, InvalidError
from tenure.inventory.options import Reads
from tenure.inventory.ownership import Ownership
from tenure.proxmox import inventory_reads
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError, NoAnswerError, ProxmoxError, UnreachableError
from tenure.proxmox.guest import Guest
from tenure.proxmox.inventory_reads import ClusterContents, Row
from tenure.proxmox.listing import ListedGuest, Listing

# Of the five, one is the listing and one is kept for a login.
_SPARE_REQUESTS = 3
# So many guests in a row without an answer, and it is their node that is silent.
_FAILURES_OF_A_NODE = 3


@dataclass
class Details:
    """What was read about one guest."""

    config: Row | None = None
    live: Row = field(default_factory=dict)
    interfaces: list[Row] = field(default_factory=list)
    failure: str | None = None

    def status(self, listed: ListedGuest) -> str:
        return str(self.live.get("status", listed.status))

    def is_paused(self, listed: ListedGuest) -> bool:
        """The listing says `paused`. A guest's own status says `running`, with this beside it."""
        return str(self.live.get("qmpstatus", self.status(listed))) == "paused"


@dataclass(frozen=True)
class Readings:
    census: ClusterContents
    details: dict[int, Details]
    warnings: list[str]

    @property
    def complete(self) -> bool:
        return not any(details.failure for details in self.details.values())

    def as_json(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def from_json(cls, text: str) -> Self:
        data = json.loads(text)
        details = {int(vmid): Details(**fields) for vmid, fields in data["details"].items()}
        return cls(ClusterContents(**data["census"]), details, data["warnings"])


def take_readings(proxmox: Proxmox, reads: Reads, ownership: Ownership | None) -> Readings:
    found = inventory_reads.read_contents(proxmox, node_addresses=reads.node_details)
    if not reads.guests:
        return Readings(replace(found, guests=[], pools=[]), {}, [])
    if not found.guests:
        raise InvalidError(
            "sees_nothing",
            f"This login cannot see any guest in Proxmox at {proxmox.api.url}.",
            "Grant VM.Audit on /vms; a token with privilege separation needs its own grant.",
        )
    if ownership and not ownership.whole:
        own = [row for row in found.guests if int(row["vmid"]) in ownership.holdings]
        found = replace(found, guests=own)
    offline = {node["name"] for node in found.nodes if not node.get("online")}
    _catch_up(proxmox, found.guests, offline, _SPARE_REQUESTS - reads.node_details)
    if not reads.facts:
        return Readings(found, {}, [])

    guests = list(Listing.parse(found.guests).guests.values())
    reader = _Reader(proxmox, reads, ownership)
    reachable = [guest for guest in guests if guest.ref.node not in offline]
    answers = proxmox.each(reader.details, reachable)
    if reader.unanswered:
        # A node that is down costs its guests their facts. An API that is down is an error.
        proxmox.listing()
    details = {guest.ref.vmid: answer for guest, answer in zip(reachable, answers, strict=True)}
    down = dict.fromkeys(offline & {guest.ref.node for guest in guests}, "It is offline.")
    warnings = [
        f"The guests on {node} are listed without their facts and notes. {why}"
        for node, why in sorted((down | reader.silent_nodes).items())
    ]
    singly = (text for node, text in reader.warnings if node not in reader.silent_nodes)
    return Readings(found, details, warnings + sorted(singly))


def _catch_up(proxmox: Proxmox, rows: list[Row], offline: set[str], requests: int) -> None:
    """For some seconds the listing has no name or status for a new guest. Its node does."""
    late = [row for row in rows if row.get("status") == "unknown" and row["node"] not in offline]
    places = Counter((row["node"], row["type"]) for row in late)
    for (node, kind), _ in places.most_common(requests):
        with suppress(FailedError, ForbiddenError):
            live = inventory_reads.live_rows(proxmox, node, kind)
            for row in late:
                now = live.get(int(row["vmid"]), {})
                row.update({key: now[key] for key in ("name", "status", "template") if key in now})


@dataclass
class _Reader:
    proxmox: Proxmox
    reads: Reads
    ownership: Ownership | None
    silent_nodes: dict[str, str] = field(default_factory=dict)
    unanswered: dict[str, list[int]] = field(default_factory=dict)
    """By node, the guests that got no answer since the last one that did."""
    warnings: list[tuple[str, str]] = field(default_factory=list)
    """Each with its guest's node."""

    def details(self, listed: ListedGuest) -> Details:
        ref, details = listed.ref, Details()
        if ref.node in self.silent_nodes:  # Each further request would wait out its time too.
            return Details(failure=self.silent_nodes[ref.node])
        try:
            guest = self.proxmox.guest(ref)
            details.config = dict(guest.config)
            if self.reads.live_facts:
                details.live = self._live(guest)
        except (UnreachableError, NoAnswerError, ProxmoxError, ForbiddenError) as error:
            details.failure = error.message
            warning = f"{listed.name or 'A guest'} ({ref.vmid}): {error.message}"
            self.warnings.append((ref.node, warning))
            if isinstance(error, UnreachableError | NoAnswerError):
                (in_a_row := self.unanswered.setdefault(ref.node, [])).append(ref.vmid)
                if len(in_a_row) >= _FAILURES_OF_A_NODE:
                    self.silent_nodes[ref.node] = error.message
        else:
            self.unanswered.get(ref.node, []).clear()
            running = details.status(listed) == "running" and not details.is_paused(listed)
            if running and self._wants_interfaces(listed, guest):
                # An agent that is absent, booting or stuck is ordinary, and costs only an address.
                with suppress(FailedError, InvalidError):
                    details.interfaces = inventory_reads.interfaces(self.proxmox, ref)
        return details

    def _live(self, guest: Guest) -> dict[str, Any]:
        snapshots = [snapshot.name for snapshot in self.proxmox.snapshots(guest.ref)]
        return inventory_reads.live_status(self.proxmox, guest.ref) | {"snapshots": snapshots}

    def _wants_interfaces(self, listed: ListedGuest, guest: Guest) -> bool:
        if not guest.is_container and not guest.agent_enabled:
            return False
        holding = self.ownership and self.ownership.find(listed, guest)
        known = guest.address or (holding and holding.variables.get("ansible_host"))
        return self.reads.live_facts or not known
