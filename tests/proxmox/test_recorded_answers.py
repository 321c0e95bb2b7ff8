"""Every recorded answer and task log is read, or classed by what Proxmox has then done."""

import re
from collections import Counter
from urllib.parse import unquote

import pytest

from tenure.errors import TenureError
from tenure.proxmox import discovery, errors, inventory_reads, storage
from tenure.proxmox.calls import Call
from tenure.proxmox.guest import Guest, GuestRef
from tests.proxmox.recorded import record_file, records, replaying

pytestmark = pytest.mark.skipif(not record_file(), reason="PVE_API_SCHEMA names no folder")

# The first pattern that matches decides. A text that none matches fails the test.
ANSWERS = {
    "login_failed": r"^401 ",
    "missing_privilege": r"^403 ",
    # Proxmox stumbled. The same request will work.
    "passing": r"user name not set|no worker upid",
    # The VMID is somebody else's, and nothing may be cleaned up under it.
    "taken": r"(VM|CT) \d+ already exists|config file already exists",
    # The guest is busy, has moved or has changed. Read it, and decide again.
    "look again": r"is locked|mismatch|modified configuration|\d (already|not) running"
    r"|onfiguration file",
    # Sending it again would not help.
    "refused": r"^400 |^501 |ACL update|Linked clone|not allowed for linked|agent is not running"
    r"|\d is not running|key validation|destroy failed|container is running|protection mode"
    r"|is paused|balloon|bootorder|no options|only root|does not exist|reserved name|template"
    r"|no such cluster node|hostname lookup",
}
TASKS = {
    "missing_privilege": r"^403 ",
    "taken": r"File exists",
    "look again": r"is locked|mismatch|already running|got timeout",
    # A task may have done a part of its work, so the guest must be read before it is trusted.
    "broke off": r"does not exist|still in use|shrinking|not available|already used|QEMU exited"
    r"|it's a template",
}


@pytest.fixture(scope="module")
def server():
    with replaying() as server:
        yield server


def expected_class(table, text):
    return next((name for name, pattern in table.items() if re.search(pattern, text)), "unlisted")


def class_of(error):
    if not isinstance(error, errors.ProxmoxError):
        return error.code
    if error.vmid_taken:
        return "taken"
    if error.is_passing_fault:
        return "passing"
    if error.worth_another_look:
        return "look again"
    return "refused" if error.did_nothing else "broke off"


def path_of(record):
    return [unquote(segment) for segment in record["path"].strip("/").split("/")]


def send(server, record):
    server.record = record
    return server.proxmox.api.request(record["method"], path_of(record), record["params"] or {})


def test_each_success_gives_its_data_and_goes_to_its_path(server):
    successes = [record for record in records() if record["status"] == 200]
    for record in successes:
        assert send(server, record) == record["body"]["data"], record["path"]
        assert server.asked[-1] == unquote(record["path"])
    assert successes


def test_each_refusal_is_classed_and_keeps_its_words(server):
    seen = set()
    for record in (record for record in records() if record["status"] != 200):
        with pytest.raises(TenureError) as caught:
            send(server, record)
        whys = [why.strip() for why in ((record["body"] or {}).get("errors") or {}).values()]
        text = " ".join((str(record["status"]), record["reason"], *whys))
        assert class_of(caught.value) == expected_class(ANSWERS, text), text
        seen.add(class_of(caught.value))
        for words in (record["reason"], *whys) if record["status"] != 401 else ():
            assert " ".join(words.split()).rstrip(".") in caught.value.message
    assert seen == ANSWERS.keys()


def test_each_task_is_followed_to_its_end_and_a_failure_tells_its_cause(server):
    proxmox, seen = server.proxmox, set()
    for record in (record for record in records() if record.get("task")):
        server.record, exit_status = record, record["task"]["exitstatus"]
        upid = proxmox.send(Call(record["method"], tuple(path_of(record)), {}))
        end, log = proxmox.task_end(upid), proxmox.task_log(upid)
        assert (end.succeeded, log) == (exit_status == "OK", record["task"]["log"])
        assert errors.volumes_left(log) == []
        if end.succeeded:
            continue
        error = errors.task_error(end.exit_status, log)
        assert class_of(error) == expected_class(TASKS, exit_status), exit_status
        seen.add(class_of(error))
        assert exit_status.removeprefix("403 ").rstrip(".") in error.message
        if "QEMU exited" in exit_status:
            assert log[-2] in error.message
        # These lines repeat the request, with its keys, or tell of progress only.
        assert not re.search(r"update VM|trying to acquire|Formatting|TASK", error.message)
    assert seen == TASKS.keys()


def read_config(proxmox, ref, data, _record):
    guest = proxmox.guest(ref)
    assert guest.memory_mib == int(data.get("memory", 512))
    assert guest.name == data.get("name", data.get("hostname", ""))
    if "net0" in data:
        assert guest.mac().upper() in data["net0"]
    if "smbios1" in data:
        assert f"uuid={guest.fingerprint}" in data["smbios1"]
    for slot, disk in guest.disks.items():
        assert disk.volume in data[slot]
        assert disk.size_mib > 0 or "size=" not in data[slot]
    assert guest.has_cloud_init == any("-cloudinit" in str(value) for value in data.values())
    assert len(guest.ssh_keys) == unquote(data.get("sshkeys", "")).count(" AAAA")
    assert guest.address is None or f"={guest.address}/" in data[guest.address_key]


def read_status(proxmox, ref, data, _record):
    state = data.get("qmpstatus", data["status"])
    # The guest has shut down, but until QEMU exits Proxmox will neither start nor destroy it.
    assert proxmox.power(ref) == ("running" if state == "shutdown" else state)


def read_pending(proxmox, ref, data, _record):
    config = proxmox.with_pending(Guest(ref, {})).config
    assert config == {row["key"]: row["pending"] for row in data if "pending" in row}


def read_snapshots(proxmox, ref, data, _record):
    assert {s.name for s in proxmox.snapshots(ref)} == {row["name"] for row in data} - {"current"}


def read_feature(proxmox, ref, data, _record):
    assert storage.has_feature(proxmox, ref, "snapshot") == (str(data["hasFeature"]) == "1")


def read_interfaces(proxmox, ref, data, _record):
    assert len(inventory_reads.interfaces(proxmox, ref)) == len(data or ())


def read_task(proxmox, _ref, data, record):
    end = proxmox.task_end(path_of(record)[3])
    assert (end and end.exit_status) == data.get("exitstatus")
    assert (end is None) == (data["status"] == "running")


def read_tasks(proxmox, _ref, data, _record):
    assert proxmox.has_running_task("pve1", 100) == any("endtime" not in row for row in data)


def read_listing(proxmox, _ref, data, _record):
    listing = proxmox.listing()
    guests = {row["vmid"]: row.get("template") == 1 for row in data if "vmid" in row}
    assert {vmid: guest.template for vmid, guest in listing.guests.items()} == guests
    assert listing.nodes.keys() == {row["node"] for row in data if row["type"] == "node"}


def read_storages(proxmox, _ref, data, record):
    found = storage.storages(proxmox, "pve1", "images")
    assert found.keys() == {row["storage"] for row in data if row["active"]}
    if (record["params"] or {}).get("format"):
        assert {each.disk_format for each in found.values()} == {"qcow2"}  # All are directories.


def read_volumes(proxmox, _ref, data, _record):
    assert set(storage.volumes(proxmox, "pve1", "local", "iso")) == {row["volid"] for row in data}


def read_privileges(proxmox, _ref, data, _record):
    assert discovery.acl_paths(proxmox) == sorted(data)
    for path, flags in data.items():
        assert proxmox.privileges(path) == flags.keys()  # A flag of 0 is held too.


def read_version(proxmox, _ref, _data, record):
    assert discovery.version(proxmox) == discovery.Version(record["pve"], int(record["pve"][0]))


def read_roles(proxmox, _ref, _data, _record):
    assert "VM.Audit" in discovery.roles(proxmox)["PVEAuditor"]


def read_pools(proxmox, _ref, data, _record):
    assert discovery.pools(proxmox) == {row["poolid"] for row in data}


def read_bridges(proxmox, _ref, data, _record):
    assert discovery.bridges(proxmox, "pve1") == {row["iface"]: False for row in data}


GUEST = r"/nodes/\w+/(?:qemu|lxc)/\d+"
READERS = {
    rf"{GUEST}/config": read_config,
    rf"{GUEST}/status/current": read_status,
    rf"{GUEST}/pending": read_pending,
    rf"{GUEST}/snapshot": read_snapshots,
    rf"{GUEST}/feature": read_feature,
    rf"{GUEST}/interfaces": read_interfaces,
    r"/nodes/\w+/tasks/.+/status": read_task,
    r"/nodes/\w+/tasks": read_tasks,
    r"/nodes/\w+/storage": read_storages,
    r"/nodes/\w+/storage/[\w-]+/content": read_volumes,
    r"/nodes/\w+/network": read_bridges,
    "/cluster/resources": read_listing,
    "/access/permissions": read_privileges,
    "/access/roles": read_roles,
    "/pools": read_pools,
    "/version": read_version,
}


def test_each_answer_that_tenure_asks_for_is_understood(server):
    used = Counter()
    for record in (r for r in records() if (r["method"], r["status"]) == ("GET", 200)):
        for pattern, read in READERS.items():
            if re.fullmatch(pattern, record["path"]):
                server.record, path, ref = record, path_of(record), None
                if pattern.startswith(GUEST):
                    ref = GuestRef(path[1], path[2], int(path[3]))
                read(server.proxmox, ref, record["body"]["data"], record)
                used[pattern] += 1
    assert used.keys() == READERS.keys()
