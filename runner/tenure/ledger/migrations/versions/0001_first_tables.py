"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "head",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.execute(f"INSERT INTO head (id, seq, hash) VALUES (1, 0, '{'0' * 64}')")

    op.create_table(
        "audit",
        sa.Column(
            "seq",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("acting_as", sa.Text),
        sa.Column("job", sa.Text),
        sa.Column("vm", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("team", sa.Text),
    )
    op.create_index("ix_audit_actor", "audit", ["actor"])
    op.create_index("ix_audit_job", "audit", ["job"])
    op.create_index("ix_audit_vm", "audit", ["vm"])

    op.create_table(
        "vms",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("vmid", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("node", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("created", sa.Text, nullable=False),
        sa.Column("cores", sa.Integer, nullable=False),
        sa.Column("memory_mib", sa.BigInteger, nullable=False),
        sa.Column("disk_mib", sa.BigInteger, nullable=False),
        sa.Column("extra_disks", sa.JSON, nullable=False),
        sa.Column("placement", sa.JSON, nullable=False),
        sa.Column("ssh_port", sa.Integer, nullable=False),
        sa.Column("key_epoch", sa.Integer, nullable=False),
        sa.Column("volumes", sa.JSON, nullable=False),
        sa.Column("other_ips", sa.JSON, nullable=False),
        sa.Column("rekeys_at_boot", sa.Boolean, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("team", sa.Text),
        sa.Column("image", sa.Text),
        sa.Column("network", sa.Text),
        sa.Column("ip", sa.Text),
        sa.Column("held_ip", sa.Text),
        sa.Column("fingerprint", sa.Text),
        sa.Column("login", sa.Text),
        sa.Column("host_keys", sa.Text),
        sa.Column("batch", sa.Text),
        sa.Column("batch_owner", sa.Text),
        sa.Column("expires", sa.Text),
        sa.Column("warned", sa.Text),
        sa.Column("reaped", sa.Text),
        sa.Column("pending", sa.JSON),
    )
    op.create_index("ix_vms_name", "vms", ["name"])
    op.create_index("ix_vms_vmid", "vms", ["vmid"])
    op.create_index("ix_vms_owner", "vms", ["owner"])
    op.create_index("ix_vms_team", "vms", ["team"])
    op.create_index("ix_vms_batch", "vms", ["batch"])
    live = sa.text("state NOT IN ('deleted', 'released')")
    op.create_index(
        "live_name", "vms", ["name"], unique=True, sqlite_where=live, postgresql_where=live
    )
    op.create_index(
        "live_vmid", "vms", ["vmid"], unique=True, sqlite_where=live, postgresql_where=live
    )

    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("operation", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("created", sa.Text, nullable=False),
        sa.Column("renewed", sa.Double, nullable=False),
        sa.Column("site_hash", sa.Text, nullable=False),
        sa.Column("isolation", sa.Text, nullable=False),
        sa.Column("sealed", sa.Boolean, nullable=False),
        sa.Column("acting_as", sa.Text),
        sa.Column("awx_job", sa.Text),
        sa.Column("ended", sa.Text),
        sa.Column("image_digest", sa.Text),
        sa.Column("code_hash", sa.Text),
        sa.Column("host", sa.Text),
        sa.Column("handover", sa.JSON),
        sa.Column("result", sa.JSON),
    )
    op.create_index("ix_jobs_actor", "jobs", ["actor"])
    op.create_index("ix_jobs_state", "jobs", ["state"])

    op.create_table(
        "claims",
        sa.Column("vm_id", sa.Text, primary_key=True),
        sa.Column("job", sa.Text, nullable=False),
    )
    op.create_index("ix_claims_job", "claims", ["job"])

    op.create_table(
        "steps",
        sa.Column("vm_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("vmid", sa.Integer, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("sent", sa.Text, nullable=False),
        sa.Column("task", sa.Text),
        sa.Column("outcome", sa.Text),
    )

    op.create_table(
        "notices",
        sa.Column("vm_id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("created", sa.Text, nullable=False),
        sa.Column("sender", sa.Text),
        sa.Column("delivered", sa.Text),
    )

    op.create_table(
        "facts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.JSON, nullable=False),
    )
