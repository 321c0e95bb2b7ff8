from tenure.proxmox.guest import Guest, GuestRef


def report_address(lab, name, address):
    vm = lab.create("alice", name, network="dev", ip="dhcp", agent=True)
    mac = Guest(GuestRef(vm.node, vm.kind, vm.vmid), lab.guest(name).config).mac()
    addresses = [{"ip-address": address, "prefix": 24}]
    nic = {"name": "eth0", "hardware-address": mac, "ip-addresses": addresses}
    lab.cluster.set_agent(vm.vmid, interfaces=[nic])


def test_reconcile_names_running_vms_that_report_one_address(lab):
    for name, host in (("one", 7), ("two", 7), ("three", 8)):
        report_address(lab, name, f"127.60.0.{host}")

    drift = lab.cli("reconcile", "--json").json["drift"]

    assert [(d["kind"], d["name"]) for d in drift] == [
        ("shared_address", "one"),
        ("shared_address", "two"),
    ]
    assert "one has the same address, 127.60.0.7, as two." in drift[0]["message"]
    lab.ok("alice", "stop", "two")
    assert lab.cli("reconcile", "--json").json["drift"] == []
