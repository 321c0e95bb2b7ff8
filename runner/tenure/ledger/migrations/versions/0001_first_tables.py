"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SEQUENCE = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_TYPES: dict[str, Any] = {
    "": sa.Text,
    "int": sa.Integer,
    "big": sa.BigInteger,
    "seq": _SEQUENCE,
    "bool": sa.Boolean,
    "json": sa.JSON,
    "real": sa.Double,
}


def _create(table: str, *, key: str, required: str, optional: str = "", indexed: str = "") -> None:
    """Columns are written `name` for text, or `name:type`."""
    columns: list[sa.Column[Any]] = []
    for words, options in (
        (key, {"primary_key": True, "autoincrement": False}),
        (required, {"nullable": False}),
        (optional, {}),
    ):
        for name, _, kind in (word.partition(":") for word in words.split()):
            columns.append(sa.Column(name, _TYPES[kind], **options))  # type: ignore[arg-type]
    op.create_table(table, *columns)
    for column in indexed.split():
        op.create_index(f"ix_{table}_{column}", table, [column])


def upgrade() -> None:
    _create("head", key="id:int", required="seq:big hash")
    op.execute(f"INSERT INTO head (id, seq, hash) VALUES (1, 0, '{'0' * 64}')")
    _create(
        "audit",
        key="seq:seq",
        required="time actor action outcome body hash",
        optional="acting_as job vm owner team",
        indexed="actor job vm",
    )
    _create(
        "vms",
        key="id",
        required="name vmid:int kind node owner state created cores:int memory_mib:big "
        "disk_mib:big extra_disks:json placement:json ssh_port:int key_epoch:int "
        "volumes:json other_ips:json rekeys_at_boot:bool revision:int",
        optional="team image network ip held_ip fingerprint login host_keys batch batch_owner "
        "expires warned reaped pending:json",
        indexed="name vmid owner team batch",
    )
    live = sa.text("state NOT IN ('deleted', 'released')")
    for column in ("name", "vmid"):
        op.create_index(
            f"live_{column}", "vms", [column], unique=True, sqlite_where=live, postgresql_where=live
        )
    _create(
        "jobs",
        key="id",
        required="operation actor source state created renewed:real site_hash isolation "
        "sealed:bool",
        optional="acting_as awx_job ended image_digest code_hash host handover:json result:json",
        indexed="actor state",
    )
    _create("claims", key="vm_id", required="job", indexed="job")
    _create(
        "steps",
        key="vm_id number:int",
        required="job name vmid:int request sent",
        optional="task outcome",
    )
    _create("notices", key="vm_id kind", required="created", optional="sender delivered")
    _create("facts", key="name", required="value:json")
