"""Hold the stand-in to answers that were recorded from Proxmox's own code.

The record is `recorded.jsonl`, beside the API schemas. It is a sample and not a script, so each
call gets a cluster of its own: an ordinary guest, and then whatever state its refusal speaks of.
"""

import contextlib
import json
import os
import re
from pathlib import Path

import pytest

from tenure_demo.cluster import running_cluster
from tenure_demo.standin.access import AGENT_PRIVILEGE
from tests.standin.client import Client
from tests.support import schema

pytestmark = pytest.mark.skipif(not schema.available(), reason=schema.UNAVAILABLE)

# Calls that are not compared, or that differ: a pattern over "VERSION METHOD PATH -> ANSWER".
LISTED = {
    r"/tasks/UPID.* -> 200": "it reads a task of the recording; every task here is read in turn",
    r"/(vncproxy|termproxy) ": "the consoles have tests of their own",
    r"/(migrate|vzdump|download-url|extractconfig) |/content/local:backup| restore=1": (
        "tenure neither migrates, backs up, restores nor downloads"
    ),
    r" /(access/(acl|users)|cluster/(options|ha/resources)|nodes/\w+/rrddata) ": (
        "tenure never calls it"
    ),
    r"GET \S+/cloudinit": "the content of the cloud-init drive is not modelled",
    r"hostname lookup": "the cause is the resolver's wording, which depends on the node",
    r"^8.*checksum mismatch": "the stand-in's version 8 is 8.2, which spells it `missmatch`",
}
GUEST_PRIVILEGES = (
    *("VM.Allocate", "VM.Audit", "VM.Clone", "VM.PowerMgmt", "VM.Snapshot", "Pool.Audit"),
    *(f"VM.Config.{x}" for x in ("HWType", "Options", "CPU", "Memory", "Disk", "CDROM", "Network")),
    "VM.Config.Cloudinit",
)
CONFIG_BY_REFUSAL = (
    (r"is locked \((\w+)\)", "lock", r"\1"),
    (r"^200 OK volume '(local:iso/.*)' does not", "ide3", r"\1,media=cdrom"),
    (r"volume '(local:snippets/.*)' does not", "cicustom", r"vendor=\1"),
    (r"bridge '(\w+)' does not", "net0", r"virtio,bridge=\1"),
    (r"localnetwork/(\w+), SDN.Use", "net0", r"virtio,bridge=\1"),
)


def recorded_calls():
    path = Path(os.environ["PVE_API_SCHEMA"].split(os.pathsep)[0])
    file = (path if path.is_dir() else path.parent) / "recorded.jsonl"
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def answer(status, reason, body, exitstatus):
    errors = (body or {}).get("errors", {})
    # The record has blanked whatever stood under the key `password`.
    causes = [f"{k}: {'' if k == 'password' else x.strip()}" for k, x in sorted(errors.items())]
    return " ".join(filter(None, [str(status), reason, *causes, exitstatus]))


def recorded_answer(call):
    exitstatus = (call.get("task") or {}).get("exitstatus")
    return answer(call["status"], call["reason"], call["body"], exitstatus)


def summary(call):
    restore = " restore=1" if call["params"].get("restore") else ""
    return f"{call['pve']} {call['method']} {call['path']}{restore} -> {recorded_answer(call)}"


def distinct(calls):
    """Every write and every refusal, and one successful read of each kind."""
    kinds = {}
    for number, call in enumerate(calls):
        is_plain_read = call["method"] == "GET" and call["status"] == 200
        kind = (re.sub(r"\d+|UPID[^/]+", "", call["path"]), *sorted(call["params"]))
        kinds.setdefault(kind if is_plain_read else number, call)
    return list(kinds.values())


class Scene:
    """A cluster in the state that a recorded call met."""

    def __init__(self, cluster, api, call, stack):
        self.cluster, self.api, self.call, self.stack = cluster, api, call, stack
        self.params, self.expected = dict(call["params"]), recorded_answer(call)
        found = re.match(r"/nodes/pve1/(qemu|lxc)/(\d+)", call["path"])
        self.guest_path, self.kind, vmid = (found[0], *found.groups()) if found else (None, None, 0)
        self.vmid = int(vmid)

    def says(self, pattern):
        return re.search(pattern, self.expected)

    def asks(self, pattern):
        words = [self.call["method"], self.call["path"], *map("=".join, self.params.items())]
        return re.search(pattern, " ".join(words))

    def set_up(self):
        self.params = {key: str(value) for key, value in self.params.items()}
        self.add_site()
        if self.kind and not self.says(r"Configuration file|find configuration"):
            self.add_guest()
            self.prepare_guest()
        self.prepare_refusal()
        if self.params.get("digest", "").strip("0") and not self.says("^403"):
            self.params["digest"] = self.api("GET", f"{self.guest_path}/config")["digest"]
        elif self.says("^403"):
            self.params.pop("digest", None)
        self.take_rights_away()

    def add_site(self):
        cluster = self.cluster
        cluster.add_storage("local", "dir", "iso,vztmpl,backup")
        for storage in ("local-lvm", "ceph", "other"):
            cluster.add_storage(storage, "dir", shared=storage == "ceph")
        for file in ("iso/rocky-10.iso", "vztmpl/alpine.tar.xz", "import/d.qcow2"):
            cluster.add_file(f"local:{file}")
        for pool in ("tenure", "next", "it/tenure"):
            cluster.add_pool(pool)
            cluster.grant(f"/pool/{pool}", *GUEST_PRIVILEGES, AGENT_PRIVILEGE[self.version])
        for storage in ("local", "local-lvm", "ceph", "other"):
            cluster.grant(f"/storage/{storage}", "Datastore.AllocateSpace", "Datastore.Audit")
        for bridge in ("vmbr0", "vmbr1", "vmbr2", "vmbr7"):
            cluster.grant(f"/sdn/zones/localnetwork/{bridge}", "SDN.Use")
        cluster.grant("/vms", "VM.Audit")
        cluster.grant("/nodes", "Sys.Audit")
        if source := self.asks(r"import-from=local-lvm:(\d+)/"):
            disk = "local-lvm:3,format=qcow2"
            cluster.add_vm(int(source[1]), "source", template=True, pool="tenure", scsi0=disk)

    @property
    def version(self):
        return int(self.call["pve"][0])

    def add_guest(self):
        cluster, vmid = self.cluster, self.vmid
        raw = self.says(r"snapshot feature|\.raw'")
        if self.kind == "lxc":
            cluster.add_storage("thin", "lvmthin")
            cluster.grant("/storage/thin", "Datastore.AllocateSpace")
            disk = f"local-lvm:{vmid}/vm-{vmid}-disk-0.raw" if raw else f"thin:vm-{vmid}-disk-0"
            cluster.add_container(
                vmid, "a", pool="tenure", rootfs=f"{disk},size=1G", unprivileged=1
            )
            return
        storage = "other" if self.says("/storage/other") else "local-lvm"
        size = 2 if self.says("shrinking") else 0.5
        disk = f"{storage}:{size}" + ("" if raw else ",format=qcow2")
        config = {"scsi0": disk, "boot": "order=scsi0", "agent": 1}
        if slot := self.asks(r"(?:disk|idlist)=(scsi1|sata0|virtio0)"):
            config[slot[1]] = disk
        if self.asks("order=ide2"):
            config["ide2"] = "none,media=cdrom"
        if not self.asks(r"=[\w-]+:cloudinit"):
            config["ide0"] = "local-lvm:cloudinit"
        is_template = self.asks("/clone") or self.says(r"a template|base volume")
        with_base = bool(is_template and not self.says("Linked clone"))
        cluster.add_vm(vmid, "a", pool="tenure", template=with_base, **config)
        if is_template:
            cluster.set_config(vmid, template=1)

    def prepare_guest(self):
        cluster, vmid = self.cluster, self.vmid
        needs_power = self.asks(r"/(stop|shutdown|reboot|suspend|resume)") and self.says("^200")
        if needs_power or self.says(r"already running|is running|paused|agent is not"):
            cluster.start(vmid)
        existing = self.says("^200 OK( OK)?$") and self.asks(r"snapshot[/=](\w+)")
        snapshot = existing or self.says(r"name '(\w+)' already used|contains (snapshots)")
        if snapshot:
            name = snapshot[snapshot.lastindex]
            assert self.api.run("POST", f"{self.guest_path}/snapshot", snapname=name) == "OK"
        if self.asks(r"/ipset/") or self.says("IPSet"):
            self.api("POST", f"{self.guest_path}/firewall/ipset", name="ipfilter-net0")
        if self.says("address .* already exists"):
            self.api("POST", self.call["path"], **self.params)
        if self.says("base volume"):
            assert self.api.outcome(self.api.clone(999, vmid)) == "OK"
        if self.says("paused"):
            cluster.pause(vmid)
        if self.says("agent is not running"):
            cluster.set_agent(vmid, answers=False)
        for pattern, key, value in CONFIG_BY_REFUSAL:
            if found := self.says(pattern):
                cluster.set_config(vmid, **{key: found.expand(value)})
        if self.says("protection mode"):
            cluster.set_config(vmid, protection=1)
        if self.says("Sys.Console") and self.asks("/clone"):
            cluster.set_config(vmid, ide3="cdrom,media=cdrom")

    def prepare_refusal(self):
        cluster = self.cluster
        if taken := self.says(r"VM (\d+)(: config file)? already exists"):
            cluster.add_vm(int(taken[1]), "holder")
        if taken := self.says(r"CT (\d+) already exists|(\d+)\.conf' failed: File exists"):
            cluster.add_container(int(taken[taken.lastindex]), "holder")
        if tag := self.says(r"modifying tag '(.*)'"):
            cluster.register_tags(tag[1])
            if tag[1] not in self.params["tags"]:
                cluster.set_config(self.vmid, tags=tag[1])
        if storage := self.says(r"pve-storage-([\w-]+)"):
            self.stack.enter_context(cluster.hold_storage_lock(storage[1]))
        if self.says("user name not set"):
            cluster.fail_large_write()
        if self.says("got no worker upid"):
            cluster.fail_worker_start()
        if self.says("QEMU exited"):
            cluster.fail_start_for_memory()
        if self.says("No ticket"):
            del self.api.headers["Authorization"]
        if self.says("may only be 8192"):  # the record has shortened it
            self.params["description"] = "x" * 8193
        if self.says("^400 .* password"):
            self.params["password"] = "abc"
        if self.asks("/access/ticket") and self.says("^200"):
            self.params["password"] = cluster.password

    def take_rights_away(self):
        if missing := self.says(r"Permission check failed \((/[^,]+), ([\w.|]+)\)"):
            path = None if missing[1].startswith("/vms/") else missing[1]
            for privilege in missing[2].split("|"):
                self.cluster.revoke(privilege, path)

    def replay(self):
        method = self.call["method"]
        where = "params" if method in ("GET", "DELETE") else "data"
        response = self.api.request(
            method, self.api.base + self.call["path"], **{where: self.params}
        )
        body = response.json()
        exitstatus = (
            self.api.outcome(body["data"]) if self.call.get("task") and response.ok else None
        )
        return answer(response.status_code, response.reason, body, exitstatus)


def stand_in_answer(call):
    with (
        running_cluster(populated=False, version=int(call["pve"][0])) as cluster,
        Client(cluster.connection) as api,
        contextlib.ExitStack() as stack,
    ):
        scene = Scene(cluster, api, call, stack)
        scene.set_up()
        return scene.replay()


def test_the_stand_in_gives_the_recorded_status_and_error_text():
    calls = [x for x in recorded_calls() if not any(re.search(p, summary(x)) for p in LISTED)]
    assert len(calls) > 600
    answers = [(call, stand_in_answer(call)) for call in distinct(calls)]
    wrong = [
        f"{summary(call)!r}, with {str(call['params'])[:200]}, but here {got!r}"
        for call, got in answers
        if got != recorded_answer(call)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("pattern", LISTED)
def test_each_listed_exception_is_in_the_record(pattern):
    assert any(re.search(pattern, summary(call)) for call in recorded_calls())
