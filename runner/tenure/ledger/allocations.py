"""What each VM was allocated over time, replayed from the audit.

An entry holds only the fields that changed. A job's `reserve` entry and its last entry for a VM
both count from the row before the job, while a later job that settles it counts from the reserved
row. The first release wrote them in the same way, so the replay covers its months too.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from tenure.ledger.chain import Chain, Search
from tenure.model.vm import ENDED, State

_FIELDS = ("state", "cores", "memory_mib", "disk_mib", "trashed", "managed_team")


class Allocation(NamedTuple):
    owner: str
    team: str | None
    managed_team: str | None
    cores: int
    memory_mib: int
    disk_mib: int


class Span(NamedTuple):
    """Times are seconds since the epoch."""

    start: int
    end: int
    allocation: Allocation


@dataclass(slots=True)
class _Replayed:
    row: dict[str, Any] = field(default_factory=dict)
    reserved_by: str | None = None
    row_before_job: dict[str, Any] = field(default_factory=dict)
    was_active: bool = False
    allocation: Allocation | None = None
    since: int = 0

    def apply(self, entry: dict[str, Any]) -> None:
        changed = {key: entry["after"][key] for key in _FIELDS if key in entry["after"]}
        is_same_job = entry["job"] is not None and entry["job"] == self.reserved_by
        if entry["action"] == "reserve":
            if not is_same_job:
                self.reserved_by, self.row_before_job = entry["job"], self.row
        elif is_same_job:
            self.row, self.reserved_by = self.row_before_job, None
        self.row = self.row | changed
        self.was_active = self.was_active or self.row.get("state") == State.ACTIVE

    def allocated(self, owner: str, team: str | None) -> Allocation | None:
        row = self.row
        if not self.was_active or row["state"] in (*ENDED, State.LOST):
            return None
        cores, memory = (0, 0) if row.get("trashed") else (row["cores"], row["memory_mib"])
        return Allocation(owner, team, row.get("managed_team"), cores, memory, row["disk_mib"])


def spans(audit: Chain, start: datetime, end: datetime) -> Iterator[Span]:
    """Every allocation between the two times. Only the VMs that exist at once are in memory.

    A change counts from the moment it has ended, so one that failed or was undone never counts.
    """
    first, last = int(start.timestamp()), int(end.timestamp())
    vms: dict[str, _Replayed] = {}

    def closed(vm: _Replayed, moment: int) -> Iterator[Span]:
        if vm.allocation and moment > max(vm.since, first):
            yield Span(max(vm.since, first), moment, vm.allocation)

    for row in audit.rows(Search(until=end, about_a_vm=True)):
        entry = json.loads(row.body)
        vm = vms.get(entry["vm_id"]) or vms.setdefault(entry["vm_id"], _Replayed())
        vm.apply(entry)
        if entry["action"] == "reserve":
            continue
        if (allocation := vm.allocated(entry["owner"], entry["team"])) != vm.allocation:
            # The clocks of two hosts can differ, and no second may count twice.
            moment = max(vm.since, int(datetime.fromisoformat(entry["time"]).timestamp()))
            yield from closed(vm, moment)
            vm.allocation, vm.since = allocation, moment
        if vm.row.get("state") in (None, *ENDED):
            del vms[entry["vm_id"]]
    for vm in vms.values():
        yield from closed(vm, last)
