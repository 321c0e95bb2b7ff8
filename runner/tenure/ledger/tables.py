"""The ledger's tables as they are today. A change here needs a migration."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tenure.clock import timestamp

REVISION = "0002"
"""The newest migration. Comparing with it spares an up-to-date ledger the import of Alembic."""


class Time(sa.TypeDecorator[datetime]):
    """UTC as text, which reads, sorts and copies alike on every database."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> str | None:
        return timestamp(value) if value else None

    def process_result_value(self, value: str | None, dialect: Any) -> datetime | None:
        return datetime.fromisoformat(value) if value else None


def _required(name: str, kind: Any = sa.Text, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _optional(name: str, kind: Any = sa.Text, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, **options)


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


_JSON = sa.JSON(none_as_null=True)

metadata = sa.MetaData()

head = sa.Table(
    "head", metadata, _key("id", sa.Integer), _required("seq", sa.BigInteger), _required("hash")
)

# `body` is the record. The other columns repeat parts of it, for searching.
audit = sa.Table(
    "audit",
    metadata,
    _key("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
    _required("time"),
    _required("actor", index=True),
    _optional("acting_as"),
    _optional("job", index=True),
    _required("action"),
    _optional("vm", index=True),
    _optional("owner"),
    _optional("team"),
    _required("outcome"),
    _required("body"),
    _required("hash"),
)

# The migrations also make name and VMID unique among live rows. Declaring those partial indexes
# here would have every command import the PostgreSQL dialect.
vms = sa.Table(
    "vms",
    metadata,
    _key("id"),
    _required("name", index=True),
    _required("vmid", sa.Integer, index=True),
    _required("kind"),
    _required("node"),
    _required("owner", index=True),
    _required("state"),
    _required("created", Time),
    _optional("team", index=True),
    _optional("image"),
    _optional("size"),
    _optional("network"),
    _optional("ip"),
    _optional("held_ip"),
    _required("other_ips", _JSON),
    _required("cores", sa.Integer),
    _required("memory_mib", sa.BigInteger),
    _required("disk_mib", sa.BigInteger),
    _required("volumes", _JSON),
    _optional("fingerprint"),
    _required("extra_disks", _JSON),
    _required("placement", _JSON),
    _optional("login"),
    _required("ssh_port", sa.Integer),
    _required("key_epoch", sa.Integer),
    _optional("host_keys"),
    _required("rekeys_at_boot", sa.Boolean),
    _optional("batch", index=True),
    _optional("batch_owner"),
    _optional("expires", Time),
    _optional("warned", Time),
    _optional("reaped", Time),
    _optional("pending", _JSON),
    _required("revision", sa.Integer),
    _optional("delete_after", Time),
    _optional("trashed", Time),
    _required("had_onboot", sa.Boolean),
    _required("unfiltered", sa.Boolean),
    _optional("managed_team", index=True),
    _optional("manager"),
    _required("manager_snapshots", _JSON, server_default="[]"),
    _optional("offered_to", index=True),
    _required("shared_with", _JSON),
    _optional("given_keys", _JSON),
    _optional("installed_keys", _JSON),
    _required("former_keys", _JSON),
    _required("removed_keys", _JSON),
    _optional("template", sa.Integer),
    _optional("offered_by"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _key("id"),
    _required("operation"),
    _required("actor", index=True),
    _optional("acting_as"),
    _required("source"),
    _optional("awx_job"),
    _required("state", index=True),
    _required("created", Time),
    _optional("ended", Time),
    _required("renewed", sa.Double),
    _required("site_hash"),
    _required("isolation"),
    _optional("image_digest"),
    _optional("code_hash"),
    _optional("host"),
    _optional("handover", _JSON),
    _optional("result", _JSON),
    _required("sealed", sa.Boolean),
    _required("admin_sign_in", sa.Boolean),
)

claims = sa.Table("claims", metadata, _key("vm_id"), _required("job", index=True))

steps = sa.Table(
    "steps",
    metadata,
    _key("vm_id"),
    _key("number", sa.Integer),
    _required("job"),
    _required("name"),
    _required("vmid", sa.Integer),
    _required("request"),
    _required("sent", Time),
    _optional("task"),
    _optional("outcome"),
)

notices = sa.Table(
    "notices",
    metadata,
    _key("vm_id"),
    _key("kind"),
    _required("created", Time),
    _optional("sender"),
    _optional("delivered", Time),
    _required("team_told", sa.Boolean, server_default=sa.false()),
)

facts = sa.Table("facts", metadata, _key("name"), _required("value", _JSON))

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    _key("hash"),
    _required("kind"),
    _required("person", index=True),
    _required("via"),
    _required("expires", Time),
    _optional("issuer"),
    _optional("subject"),
)

openid_bindings = sa.Table(
    "openid_bindings", metadata, _key("person"), _required("issuer"), _required("subject")
)
