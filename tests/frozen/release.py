"""Puts the frozen site into a lab, and compares what happens there with what the release did."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import requests
import yaml

from tests.support import postgres
from tests.support.lab import ME

FIXTURES = Path(__file__).with_name("fixtures")

VARIES = "<varies>"
"""Stands for a value that differs from run to run, such as a new job's ID."""
WORDING = "<wording>"
"""Stands for text for people, which is not an interface."""


def text(name):
    return (FIXTURES / name).read_text()


def data(name):
    return json.loads(text(name))


def restore(lab):
    """Give the lab the frozen site file, cluster, ledger and artifacts."""
    _restore_site(lab)
    _restore_cluster(lab.cluster)
    for name, content in data("artifacts.json").items():
        path = lab.state_dir / "artifacts" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    if url := lab.site.get("ledger"):
        _restore_postgresql(url)
    else:
        (lab.state_dir / "ledger").mkdir()
        with closing(sqlite3.connect(lab.state_dir / "ledger" / "ledger.db")) as database:
            database.executescript(text("ledger.sql"))


def _restore_site(lab):
    (lab.folder / "provision-secret").touch(mode=0o600)
    (lab.folder / "provision-secret").write_text(data("provisioning-key.json")["secret"])
    access = {k: v for k, v in lab.site.items() if k == "proxmox" or k.startswith("ledger")}
    lab.site = yaml.safe_load(text("site.yml")) | access
    lab.set_site(admins=[*lab.site["admins"], ME])


def _restore_cluster(cluster):
    state = data("cluster.json")
    for task in state["tasks"]:
        cluster.restore_task(task["upid"], task["exitstatus"])
    for guest in state["guests"]:
        add = cluster.add_vm if guest["kind"] == "qemu" else cluster.add_container
        place = {key: guest[key] for key in ("node", "status", "pool")}
        add(guest["vmid"], guest["name"], **place, **guest["config"])
        for snapshot in guest["snapshots"]:
            _take_snapshot(cluster, guest, snapshot)
    cluster.wait_for_tasks()
    cluster.refresh_listing()


def _take_snapshot(cluster, guest, snapshot):
    with requests.Session() as session:
        session.trust_env = False
        session.post(
            "{}/api2/json/nodes/{node}/{kind}/{vmid}/snapshot".format(cluster.url, **guest),
            data={"snapname": snapshot},
            headers={"Authorization": f"PVEAPIToken={cluster.token_id}={cluster.token_secret}"},
            verify=str(cluster.ca_file),
            timeout=60,
        ).raise_for_status()


def _restore_postgresql(url):
    """The release's PostgreSQL tables, filled with the rows of its SQLite ledger."""
    with (
        closing(sqlite3.connect(":memory:")) as source,
        psycopg.connect(url, password=postgres.PASSWORD) as target,
    ):
        source.executescript(text("ledger.sql"))
        target.execute(text("postgresql-schema.sql"))
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            rows = source.execute(f"SELECT * FROM {table}")
            columns = ", ".join(column[0] for column in rows.description)
            with target.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


def run(lab, step):
    """Run a frozen command, and return its exit code and its JSON."""
    result = lab.cli(*step["command"].split(), "--json", stdin=step.get("stdin", ""))
    return {"exit": result.status, "json": result.json}


def audit_entries(lab):
    result = lab.cli("audit", "export")
    assert result.status == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def guests(lab):
    """What an owner would notice of each guest, in the order of their VMIDs."""
    noticed = ("cores", "memory", "ipconfig0", "ciuser", "tags")
    return [
        {key: getattr(guest, key) for key in ("vmid", "name", "status", "pool")}
        | {key: str(guest.config[key]) for key in noticed if key in guest.config}
        | {"snapshots": list(guest.snapshots)}
        for _, guest in sorted(lab.guests().items())
    ]


def schema_keys(schema):
    """Every key of a JSON Schema, as a path such as `images.*.template`."""

    def walk(node, path):
        if "$ref" in node:
            yield from walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for choice in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())):
            yield from walk(choice, path)
        for key, child in node.get("properties", {}).items():
            yield ".".join((*path, key))
            yield from walk(child, (*path, key))
        patterns = node.get("patternProperties", {}).values()
        for child in (node.get("items"), node.get("additionalProperties"), *patterns):
            if isinstance(child, dict):
                yield from walk(child, (*path, "*"))

    return set(walk(schema, ()))


def differences(frozen, found, path="$"):
    """Where `found` departs from `frozen`. A key that only `found` has is no difference."""
    if frozen == WORDING or (frozen == VARIES and found is not None):
        return []
    if isinstance(frozen, dict) and isinstance(found, dict):
        missing = [f"{path}.{key} is missing" for key in frozen if key not in found]
        pairs = [(frozen[key], found[key], f"{path}.{key}") for key in frozen if key in found]
        return missing + [line for pair in pairs for line in differences(*pair)]
    if isinstance(frozen, list) and isinstance(found, list) and len(frozen) == len(found):
        pairs = [(item, found[n], f"{path}[{n}]") for n, item in enumerate(frozen)]
        return [line for pair in pairs for line in differences(*pair)]
    if frozen == found and isinstance(frozen, bool) == isinstance(found, bool):
        return []
    return [f"{path} was {frozen!r}, and is now {found!r}"]


def missing_entries(frozen, found):
    """Frozen audit entries that have no match of their own. Jobs work on VMs in any order."""
    unmatched, missing = list(found), []
    for entry in frozen:
        if match := next((other for other in unmatched if not differences(entry, other)), None):
            unmatched.remove(match)
            continue
        about = (entry["action"], entry["vm"])
        alike = [other for other in unmatched if (other["action"], other["vm"]) == about]
        missing.append((*about, [differences(entry, other) for other in alike]))
    return missing
