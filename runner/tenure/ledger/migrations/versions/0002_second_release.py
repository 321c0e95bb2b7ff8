"""Promised deletion dates, the trash and offers."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_the_portal()
    op.add_column("vms", sa.Column("delete_after", sa.Text))
    op.add_column("vms", sa.Column("trashed", sa.Text))
    op.add_column(
        "vms", sa.Column("had_onboot", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column(
        "vms", sa.Column("unfiltered", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("vms", sa.Column("offered_to", sa.Text))
    op.add_column("vms", sa.Column("offered_by", sa.Text))
    op.create_index("ix_vms_offered_to", "vms", ["offered_to"])
    for name in ("shared_with", "former_keys", "removed_keys"):
        op.add_column("vms", sa.Column(name, sa.JSON, nullable=False, server_default="[]"))
    shared = sa.text("""substr(CAST(shared_with AS TEXT), 1, 2) = '["'""")
    op.create_index("shared_vms", "vms", ["id"], sqlite_where=shared, postgresql_where=shared)
    for name in ("given_keys", "installed_keys"):
        op.add_column("vms", sa.Column(name, sa.JSON))
    op.add_column("vms", sa.Column("template", sa.Integer))
    op.add_column("vms", sa.Column("managed_team", sa.Text))
    op.add_column("vms", sa.Column("manager", sa.Text))
    op.add_column(
        "vms", sa.Column("manager_snapshots", sa.JSON, nullable=False, server_default="[]")
    )
    op.create_index("ix_vms_managed_team", "vms", ["managed_team"])
    op.add_column("vms", sa.Column("size", sa.Text))
    op.add_column(
        "notices", sa.Column("team_told", sa.Boolean, nullable=False, server_default=sa.false())
    )

    # A VM in the trash keeps its VMID, and gives up its name.
    named = sa.text("state NOT IN ('deleted', 'released') AND trashed IS NULL")
    op.drop_index("live_name", "vms")
    op.create_index(
        "live_name", "vms", ["name"], unique=True, sqlite_where=named, postgresql_where=named
    )


def _add_the_portal() -> None:
    op.add_column(
        "jobs", sa.Column("admin_sign_in", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "sign_ins",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("person", sa.Text, nullable=False, index=True),
        sa.Column("via", sa.Text, nullable=False),
        sa.Column("expires", sa.Text, nullable=False),
        sa.Column("issuer", sa.Text),
        sa.Column("subject", sa.Text),
    )
    op.create_table(
        "openid_bindings",
        sa.Column("person", sa.Text, primary_key=True),
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
    )
