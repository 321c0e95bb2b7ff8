"""Later migrations start from the release's tables, so the first one must build exactly those."""

import sqlite3
from contextlib import closing

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from tests.frozen import release
from tests.support.postgres import PASSWORD

SQLITE_CATALOG = "SELECT name, sql FROM sqlite_master ORDER BY name"
POSTGRESQL_CATALOG = (
    "SELECT table_name, ordinal_position, column_name, data_type, character_maximum_length,"
    " is_nullable, column_default, is_identity"
    " FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1, 2",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1",
    "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint"
    " WHERE connamespace = 'public'::regnamespace ORDER BY 1",
)


def run_first_migration(connection):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "tenure.ledger:migrations")
    command.upgrade(config, "0001")
    assert connection.exec_driver_sql("SELECT * FROM head").all() == [(1, 0, "0" * 64)]


def test_on_sqlite():
    with closing(sqlite3.connect(":memory:")) as released:
        released.executescript(release.text("ledger.sql"))
        expected = released.execute(SQLITE_CATALOG).fetchall()
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).begin() as connection:
        run_first_migration(connection)
        assert connection.exec_driver_sql(SQLITE_CATALOG).all() == expected


def test_on_postgresql(postgres):
    def catalog_after(build):
        url = sa.make_url(postgres.new_database())
        url = url.set(drivername="postgresql+psycopg", password=PASSWORD)
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            build(connection)
            return [connection.exec_driver_sql(query).all() for query in POSTGRESQL_CATALOG]

    schema = release.text("postgresql-schema.sql")
    expected = catalog_after(lambda connection: connection.exec_driver_sql(schema))
    assert all(expected)
    assert catalog_after(run_first_migration) == expected
