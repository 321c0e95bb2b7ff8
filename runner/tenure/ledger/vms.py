"""The rows that say whose each VM is."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tenure.ledger.stored import pending_of, vm_of, vm_row
from tenure.ledger.tables import vms
from tenure.model.vm import ENDED, Pending, Resources, State, Vm

_LIVE = vms.c.state.not_in([state.value for state in ENDED])
_COUNTED = _LIVE & (vms.c.state != State.LOST.value)
_IN_TRASH = vms.c.trashed.is_not(None)
# Word for word the condition of the index `shared_vms`, or no database would use it.
# It is an equality since PostgreSQL expects `<> '[]'` to match most rows, and then reads them all.
_IS_SHARED = sa.text("""substr(CAST(shared_with AS TEXT), 1, 2) = '["'""")
_BY_ID = sa.select(vms).where(vms.c.id == sa.bindparam("id"))
_NEWEST_FIRST = (_LIVE.desc(), _IN_TRASH, vms.c.trashed.desc(), vms.c.created.desc())
_BY_NAME = sa.select(vms).where(vms.c.name == sa.bindparam("key")).order_by(*_NEWEST_FIRST)
_BY_VMID = sa.select(vms).where(vms.c.vmid == sa.bindparam("key")).order_by(*_NEWEST_FIRST)
_INSERT = sa.insert(vms)
_UPDATE = sa.update(vms).where(vms.c.id == sa.bindparam("key"))


class Vms:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, vm_id: str) -> Vm:
        return _vm(self._connection.execute(_BY_ID, {"id": vm_id}).one())

    def is_foreign(self, marker: str | None) -> bool:
        """Whether no row has this marker: another ledger made it, or this one is an older copy."""
        return bool(marker) and self._connection.execute(_BY_ID, {"id": marker}).first() is None

    def history(self, key: str | int) -> list[Vm]:
        """Every VM that has had this name or VMID: the live one, the trash, then the rest."""
        query = _BY_NAME if isinstance(key, str) else _BY_VMID
        return [_vm(row) for row in self._connection.execute(query, {"key": key})]

    def live(self, key: str | int) -> Vm | None:
        """The VM that holds this name or VMID. One in the trash holds only its VMID."""
        holders = (vm for vm in self.history(key) if vm.state not in ENDED)
        return next((vm for vm in holders if isinstance(key, int) or not vm.trashed), None)

    def all(self) -> list[Vm]:
        """Like the other lists, without the trash."""
        return self._where()

    def in_trash(self) -> list[Vm]:
        return self._where(trashed=True)

    def with_trash(self) -> list[Vm]:
        return [*self.all(), *self.in_trash()]

    def offered_to(self, user: str) -> list[Vm]:
        return self._where(vms.c.offered_to == user)

    def of(
        self,
        user: str,
        teams: Collection[str],
        managed: Collection[str] = (),
        *,
        trashed: bool = False,
    ) -> list[Vm]:
        """`managed` are the teams that the user manages."""
        in_teams = vms.c.team.in_(teams) | vms.c.managed_team.in_(managed)
        return self._where((vms.c.owner == user) | in_teams, trashed=trashed)

    def shared_with(self, user: str) -> list[Vm]:
        mentions = sa.cast(vms.c.shared_with, sa.Text).contains(f'"{user}"', autoescape=True)
        return [vm for vm in self._where(_IS_SHARED, mentions) if user in vm.shared_with]

    def in_batch(self, user: str, batch: str) -> list[Vm]:
        return self._where(vms.c.batch == batch, vms.c.batch_owner == user)

    def expiring_by(self, moment: datetime) -> list[Vm]:
        return self._where(vms.c.expires <= moment)

    def pending_on(self, vm_ids: Collection[str]) -> list[Pending]:
        query = sa.select(vms.c.pending).where(vms.c.id.in_(vm_ids))
        return [pending_of(pending) for pending in self._connection.scalars(query) if pending]

    def vmids(self) -> set[int]:
        return set(self._connection.scalars(sa.select(vms.c.vmid).where(_LIVE)))

    def names(self) -> dict[int, str]:
        """By VMID, of the VMs that are not lost."""
        rows = self._connection.execute(sa.select(vms.c.vmid, vms.c.name).where(_COUNTED))
        return {row.vmid: row.name for row in rows}

    def addresses(self) -> set[str]:
        query = sa.select(vms.c.ip, vms.c.held_ip, vms.c.other_ips).where(_LIVE)
        rows = self._connection.execute(query)
        return {address for ip, held, others in rows for address in (ip, held, *others) if address}

    def memory_by_node(self) -> dict[str, int]:
        query = sa.select(vms.c.node, sa.func.sum(vms.c.memory_mib)).group_by(vms.c.node)
        rows = self._connection.execute(query.where(_COUNTED, ~_IN_TRASH))
        return {node: int(mib) for node, mib in rows}

    def used_by_team(self, team: str) -> Resources:
        return self._used(vms.c.team == team)

    def used_by_user(self, user: str, teams_with_quota: Collection[str]) -> Resources:
        own = vms.c.team.is_(None) | vms.c.team.not_in(teams_with_quota)
        return self._used(vms.c.owner == user, own)

    def save(self, vm: Vm) -> Vm:
        """Insert a VM of revision 0, or update a stored one."""
        saved = vm.replace(revision=vm.revision + 1)
        row = vm_row(saved)
        if vm.revision:
            self._connection.execute(_UPDATE, row | {"key": vm.id})
        else:
            self._connection.execute(_INSERT, row)
        return saved

    def _used(self, *conditions: sa.ColumnElement[bool]) -> Resources:
        def outside_trash(value: Any) -> sa.ColumnElement[int]:
            return sa.func.sum(sa.case((_IN_TRASH, 0), else_=value))

        query = sa.select(
            *map(outside_trash, (1, vms.c.cores, vms.c.memory_mib)), sa.func.sum(vms.c.disk_mib)
        ).where(_COUNTED, *conditions)
        return Resources(*(int(total or 0) for total in self._connection.execute(query).one()))

    def _where(
        self, *conditions: sa.ColumnElement[bool] | sa.TextClause, trashed: bool = False
    ) -> list[Vm]:
        place = _IN_TRASH if trashed else ~_IN_TRASH
        rows = self._connection.execute(sa.select(vms).where(_LIVE, place, *conditions))
        return sorted(map(_vm, rows), key=lambda vm: vm.name)


def _vm(row: sa.Row[Any]) -> Vm:
    return vm_of(row._mapping)
