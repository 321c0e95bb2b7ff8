"""Templates and adopted guests that differ from the stock ones."""

import pytest

from tenure.proxmox import spelling
from tests.setup.conftest import problems
from tests.support.lab import public_key

DISKS = ("Datastore.AllocateSpace", "Datastore.Audit")


def add_storage(lab, name, plugin, **options):
    lab.cluster.add_storage(name, plugin, **options)
    lab.cluster.grant(f"/storage/{name}", *DISKS)


def add_template(lab, **config):
    """It becomes the site's default image, `odd`."""
    config = {"scsi0": "ceph:4", "ide2": "ceph:cloudinit", "agent": 1} | config
    lab.cluster.add_vm(9100, "odd", template=True, **config)
    lab.cluster.grant("/vms/9100", "VM.Audit", "VM.Clone")
    lab.set_site(images={"odd": {"template": 9100}}, defaults={"image": "odd"})


def refusal(lab, user, operation, request):
    writes = len(lab.cluster.writes)
    report = lab.run(user, operation, request)
    assert (report.status, len(lab.cluster.writes)) == ("invalid", writes), report.error
    return report.error


def warnings(report):
    return " ".join(report.vms[0]["warnings"])


def test_a_boot_device_that_does_not_exist_is_refused_in_the_plan(lab):
    lab.create("alice", "web1")
    for operation, name in (("configure", "web1"), ("create", "web2")):
        request = {"name": name, "memory": "256M", "boot": "scsi0,scsi7"}
        assert "scsi7" in refusal(lab, "alice", operation, request)["message"]

    lab.create("alice", "web3", disks=["1G"], boot="scsi1,net0")
    assert lab.guest("web3").config["boot"] == "order=scsi1;net0"


@pytest.mark.parametrize(
    "fields",
    [
        {"disks": [{"size": "1G", "storage": "nas"}]},
        {"image": "rocky-iso", "storage": "nas"},
        {"storage": "nas"},
    ],
)
def test_new_disks_on_a_file_storage_can_have_snapshots(lab, fields):
    add_storage(lab, "nas", "nfs", shared=True)
    lab.create("alice", "web1", **fields)
    lab.ok("alice", "configure", {"name": "web1", "disks": [{"size": "1G", "storage": "nas"}] * 2})

    lab.ok("alice", "snapshot", "web1", snapshot="before")

    assert lab.guest("web1").snapshots == ("before",)


@pytest.mark.parametrize("plugin", ["dir", "lvm"])
def test_the_plan_names_the_volume_that_prevents_snapshots(lab, plugin):
    add_storage(lab, "plain", plugin, shared=True)
    lab.cluster.set_config(lab.create("alice", "web1").vmid, scsi3="plain:1")
    writes = len(lab.cluster.writes)

    message = lab.run("alice", "snapshot", "web1", snapshot="before").error["message"]

    assert ("scsi3 (plain:" in message, "scsi0" in message) == (True, False)
    assert len(lab.cluster.writes) == writes


@pytest.mark.parametrize("plugin", ["lvmthin", "vendor"])
def test_a_template_that_cannot_be_linked_is_copied(lab, plugin):
    add_storage(lab, "san", plugin)
    lab.cluster.add_vm(9100, "odd", scsi0="san:4", ide2="san:cloudinit")
    lab.cluster.set_config(9100, template=1)
    lab.cluster.grant("/vms/9100", "VM.Audit", "VM.Clone")
    lab.set_site(images={"odd": {"template": 9100}}, defaults={"image": "odd"})

    assert "linked" in refusal(lab, "alice", "create", {"name": "a", "full": False})["message"]
    assert lab.create("alice", "web1").disk_mib == 4096


def test_a_create_never_asks_about_a_backup_storage(lab):
    lab.cluster.add_storage("backups", "nfs", "backup", shared=True)
    lab.cluster.set_storage_online("backups", False)
    for image in ("debian-13", "rocky-iso", "alpine"):
        lab.create("alice", f"of-{image}", image=image)

    asked = {r.params.get("content") for r in lab.cluster.requests if r.path.endswith("/storage")}
    assert asked == {"images", "rootdir", "iso", "vztmpl"}


@pytest.mark.parametrize("hardware", [{"bios": "ovmf"}, {"arch": "aarch64"}])
def test_the_cloud_init_drive_goes_on_scsi_where_ide_does_not_work(lab, hardware):
    add_template(lab, ide2=None, **hardware)

    lab.create("alice", "web1", disks=["1G"])

    config = lab.guest("web1").config
    assert [slot for slot in config if "cloudinit" in str(config[slot])] == ["scsi2"]


def test_an_iso_with_cloudinit_in_its_name_is_no_cloud_init_drive(lab):
    lab.cluster.add_file("local:iso/cloudinit-tools.iso")
    add_template(lab, ide2="local:iso/cloudinit-tools.iso,media=cdrom")

    lab.create("alice", "web1")

    assert "-cloudinit" in lab.guest("web1").config["ide0"]


def test_the_lowest_nic_is_the_first(lab):
    add_template(lab, net0=None, net2="e1000,bridge=vmbr0", net10="virtio,bridge=vmbr0")

    vm = lab.create("alice", "web1")

    config = lab.guest("web1").config
    assert (vm.network, "net0" in config, "tag=60" in config["net2"]) == ("dev", False, True)
    assert f"ip={vm.ip}/24" in config["ipconfig2"]
    refusal(lab, "admin", "create", {"name": "web2", "options": {"ipconfig2": "ip=dhcp"}})


@pytest.mark.parametrize(("owner", "keeps"), [("alice", True), ("bob", False)])
def test_a_clone_keeps_no_nic_on_a_network_that_its_owner_may_not_use(lab, owner, keeps):
    add_template(
        lab,
        net0="virtio,bridge=vmbr0,trunks=30-40",
        net1="virtio,bridge=vmbr0,tag=31",
        ipconfig1="ip=dhcp",
    )

    report = lab.ok("admin", "create", {"name": "web1", "owner": owner})

    config = lab.guest("web1").config
    assert ("net1" in config, "ipconfig1" in config, "trunks" in config["net0"]) == (keeps,) * 3
    assert ("net1 is left out" in warnings(report)) != keeps


@pytest.mark.parametrize(("kind", "lost"), [("user", "keys"), ("network", "address")])
def test_a_create_warns_of_what_a_snippet_replaces(lab, kind, lost):
    lab.cluster.add_file("local:snippets/own.yml")
    add_template(lab, scsi0="local-lvm:4", cicustom=f"{kind}=local:snippets/own.yml")

    assert lost in warnings(lab.ok("alice", "create", {"name": "web1"}))


def test_a_template_with_freeze_gives_a_paused_vm_and_doctor_says_so(lab):
    add_template(lab, scsi0="local-lvm:4", freeze=1)
    assert "starts paused" in lab.cli("doctor").stdout

    made = lab.ok("alice", "create", {"name": "web1"})

    assert (made.vms[0]["power"], "starts paused" in warnings(made)) == ("paused", True)
    assert lab.ok("alice", "start", "web1").vms[0]["power"] == "running"


def test_a_container_template_is_refused_as_that(lab):
    lab.cluster.add_container(9100, "ct", template=1)
    lab.set_site(images={"ct": {"template": 9100}})

    error = refusal(lab, "alice", "create", {"name": "web1", "image": "ct"})

    assert "is a container" in error["message"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("ide0", "local:iso/gone.iso,media=cdrom"),
        ("ide0", "cdrom,media=cdrom"),
        ("cicustom", "vendor=local:snippets/gone.yml"),
        ("hookscript", "local:snippets/gone.sh"),
        ("scsi1", "/dev/sdb,size=1G"),
        ("hostpci0", "0000:01:00,pcie=1"),
        ("hostpci0", "mapping=gpu"),
        ("usb0", "host=1234:5678"),
    ],
)
def test_a_template_that_cannot_give_a_vm_is_refused_and_fails_doctor(lab, key, value):
    lab.cluster.grant("/storage/local", "Datastore.Allocate", *DISKS)
    add_template(lab, **{key: value})

    error = refusal(lab, "alice", "create", {"name": "web1"})

    (failed,) = [c for c in problems(lab.cli("doctor", "--json")) if c["status"] == "failed"]
    assert (key in error["message"], failed["message"]) == (True, f"odd: {error['message']}")


def test_doctor_does_not_pass_an_image_whose_snippet_it_cannot_see(lab):
    add_template(lab, cicustom="vendor=local:snippets/gone.yml")

    checks = lab.cli("doctor", "--json").json["checks"]

    (found,) = [check for check in checks if check["message"].startswith("odd:")]
    assert (found["status"], "gone.yml" in found["message"]) == ("warning", True)


@pytest.mark.parametrize(
    "options",
    [
        {"args": "-no-reboot"},
        {"hookscript": "local:snippets/a.sh"},
        {"affinity": "0-1"},
        {"serial0": "/dev/ttyS0"},
        {"usb0": "host=1234:5678"},
        {"ide0": "cdrom"},
        {"startup": "order=1"},
    ],
)
def test_an_option_that_the_token_may_not_set_is_refused_before_any_write(lab, options):
    error = refusal(lab, "admin", "create", {"name": "web1", "options": options})

    assert (error["code"], next(iter(options)) in error["message"]) == ("missing_privilege", True)


@pytest.mark.parametrize(
    "hardware", [{"hotplug": "disk,memory"}, {"numa0": "cpus=0,memory=1024"}], ids=str
)
def test_memory_that_the_template_cannot_start_with_is_refused(lab, hardware):
    add_template(lab, numa=1, memory=1024, **hardware)

    assert "768" in refusal(lab, "alice", "create", {"name": "a", "memory": 768})["message"]


@pytest.mark.parametrize(("limit", "cores"), [(None, 16), (6, 6), (1.5, 2)])
def test_a_container_without_cores_is_counted_as_proxmox_does(lab, limit, cores):
    lab.cluster.add_container(104, "legacy", pool="tenure", cores=None, cpulimit=limit)

    report = lab.ok("admin", "adopt", {"vmid": 104, "owner": "alice"})
    lab.ok("alice", "start", "legacy")

    assert (lab.row("legacy").cores, "no limit" in warnings(report)) == (cores, limit is None)


def test_the_grants_that_an_adopted_vm_lacks_are_named(lab):
    lab.cluster.add_bridge("vmbr7")
    lab.cluster.add_storage("old", "lvmthin")
    lab.cluster.add_vm(104, "legacy", pool="tenure", scsi0="old:4", net0="virtio,bridge=vmbr7")
    paths = ("/sdn/zones/localnetwork/vmbr7", "/storage/old")

    adopted = lab.ok("admin", "adopt", {"vmid": 104, "owner": "alice"})

    advice = lab.cli("doctor").stdout
    for path, change in zip(paths, ({"network": "dev"}, {"disk": "8G"}), strict=True):
        assert path in warnings(adopted)
        assert path in refusal(lab, "alice", "configure", {"name": "legacy"} | change)["message"]
        assert f"pveum acl modify {path} " in advice


@pytest.mark.parametrize(
    ("options", "new_keys"),
    [
        ({"ciupgrade": "0"}, True),
        ({"ipconfig1": "ip6=auto"}, True),
        ({"net1": "virtio=BC:24:11:00:00:77,bridge=vmbr0"}, True),
        ({"net1": "virtio,bridge=vmbr0,tag=30"}, False),
        ({"tablet": "0"}, False),
    ],
)
def test_new_host_keys_are_expected_when_an_option_changes_the_instance_id(lab, options, new_keys):
    second_nic = {"net1": "virtio,bridge=vmbr0", "ipconfig1": "ip=dhcp"}
    before = lab.create("admin", "web1", options=second_nic)

    lab.ok("admin", "configure", {"name": "web1", "options": options})

    assert (lab.row("web1").key_epoch > before.key_epoch) == new_keys


def test_an_option_in_another_spelling_makes_no_difference_afterwards(lab):
    options = {"net1": "model=e1000,bridge=vmbr0,firewall=on", "cpulimit": "2.0"}
    options["cdrom"] = "none"
    add_template(lab, ide2=None)
    lab.create("admin", "web1", options=options)
    assert "-cloudinit" in lab.guest("web1").config["ide0"]

    assert not lab.ok("admin", "configure", {"name": "web1", "options": options}).changed


@pytest.mark.parametrize(
    ("key", "asked", "stored", "same"),
    [
        ("net1", "e1000,macaddr=bc:24:11:00:00:01", "e1000=BC:24:11:00:00:01", True),
        ("net1", "model=e1000,bridge=vmbr1", "virtio=BC:24:11:00:00:01,bridge=vmbr1", False),
        ("net1", "virtio,rate=10.50,link_down=no", "link_down=0,model=virtio,rate=10.5", True),
        ("scsi1", "volume=a:vm-1-disk-1,size=1024M,ssd=yes", "a:vm-1-disk-1,size=1G,ssd=1", True),
        ("scsi1", "a:vm-1-disk-1,media=disk", "a:vm-1-disk-1", True),
        ("cpu", "cputype=host", "host", True),
        ("cpu", "host", "kvm64", False),
        ("machine", "q35", "type=q35,viommu=intel", True),
        ("hotplug", "usb,disk", "disk,usb", True),
        ("hotplug", "disk", "disk,usb", False),
        ("cpuunits", "10", "100", False),
        ("tablet", "0", "", False),
    ],
)
def test_spellings(key, asked, stored, same):
    assert spelling.is_stored(key, asked, stored) == same


def test_a_firewall_that_filters_nothing_gets_a_warning(lab):
    def warning(name):
        return warnings(lab.ok("alice", "create", {"name": name, "firewall": True}))

    assert "off for the guest." in warning("a")
    assert "off for the guest." in warnings(
        lab.ok("alice", "configure", {"name": "a", "firewall": True})
    )
    lab.cluster.set_firewall(9000, enable=1)
    assert "cannot check" in warning("b")
    lab.cluster.grant("/", "Sys.Audit")
    assert "off for the cluster." in warning("c")
    lab.cluster.set_firewall(None, enable=1)
    assert warning("d") == ""


def test_the_plan_of_a_create_shows_all_that_is_agreed_to_and_no_secret(lab):
    request = {"name": "web1", "owner": "bob", "password": "canary-word", "disks": ["2G"]}

    report = lab.run("admin", "create", request | {"options": {"cpu": "host"}}, dry_run=True)

    shown = {field: new for field, (_, new) in report.vms[0]["changes"].items()}
    expected = {"user": "debian", "password": "set", "scsi1": "2G", "options.cpu": "host"}
    assert (shown.items() >= expected.items(), "canary" in str(report.vms)) == (True, False)
    assert list(shown["ssh_keys"]) == [public_key("bob")]
