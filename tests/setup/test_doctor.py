from types import SimpleNamespace

import pytest

from tenure.launcher.isolation import Isolation
from tests.setup.conftest import problems
from tests.setup.node import Node
from tests.support.lab import ME, public_key


@pytest.fixture
def healthy(lab):
    lab.set_site(users={ME: {"ssh_keys": [public_key(ME)]}}, defaults={"agent": True})
    return lab


def test_a_healthy_site_passes_and_nothing_is_written(healthy):
    result = healthy.cli("doctor", "--json")

    assert (result.status, problems(result)) == (0, [])
    assert (healthy.cluster.writes, healthy.state_dir.exists()) == ([], False)


def site(**keys):
    return lambda lab: lab.set_site(**keys)


def write(name, text):
    return lambda lab: (lab.folder / name).write_text(text)


def granting(path, *privileges, then):
    def spoil(lab):
        lab.cluster.grant(path, *privileges)
        then(lab)

    return spoil


FAULTS = {
    "misspelt key": (write("tenure.yml", "proxmux: {}"), "site file", "failed", "proxmux"),
    "wrong token": (write("token", "wrong"), "login", "failed", "rejects the login"),
    "open token": (
        lambda lab: (lab.folder / "token").chmod(0o644),
        "secrets",
        "failed",
        "Every user",
    ),
    "wrong pin": (
        site(proxmox={"ca_file": None, "fingerprint": "0" * 64}),
        "TLS",
        "failed",
        "fing",
    ),
    "insecure": (site(proxmox={"ca_file": None, "insecure": True}), "TLS", "warning", "checked"),
    "unknown node": (site(proxmox={"nodes": ["pve1", "pve9"]}), "nodes", "failed", "pve9"),
    "no template": (lambda lab: lab.cluster.delete(9001), "images", "failed", "9001"),
    "own user data": (
        granting(
            *("/storage/local", "Datastore.Allocate", "Datastore.Audit", "Datastore.AllocateSpace"),
            then=lambda lab: (
                lab.cluster.add_file("local:snippets/user.yml"),
                lab.cluster.set_config(9000, cicustom="user=local:snippets/user.yml"),
            ),
        ),
        *("images", "warning", "replaces the login and keys"),
    ),
    "mounted iso out of sight": (
        lambda lab: (
            lab.cluster.set_config(9000, ide0="local:iso/rocky-10.iso,media=cdrom"),
            lab.set_site(images={"rocky": None, "alpine": None}),
            lab.cluster.revoke("Datastore.Audit", "/storage/local"),
        ),
        *("privileges", "failed", "/storage/local,"),
    ),
    "no iso": (site(images={"x": {"iso": "local:iso/x.iso"}}), "images", "failed", "x.iso"),
    "no admin": (site(admins=None), "admins", "warning", "Nobody"),
    "no key": (site(users={ME: None}), "SSH key", "warning", "no SSH key"),
    "no storage": (
        granting(
            *("/storage/nas", "Datastore.Audit", "Datastore.AllocateSpace"),
            then=site(defaults={"storage": "nas"}),
        ),
        *("storages", "failed", "nas"),
    ),
    "no bridge": (
        granting("/sdn/zones", "SDN.Use", then=site(networks={"x": {"bridge": "vmbr9"}})),
        *("bridges", "failed", "vmbr9"),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_gives_one_finding_with_its_remedy(healthy, fault):
    spoil, check, status, words = FAULTS[fault]
    spoil(healthy)

    result = healthy.cli("doctor", "--json")

    (found,) = problems(result)
    assert (found["check"], found["status"], words in found["message"]) == (check, status, True)
    assert found["hint"]
    assert result.status == (status == "failed")


def test_the_printed_lines_mend_a_template(healthy):
    healthy.set_site(defaults={"agent": None})
    healthy.cluster.set_config(9000, cipassword="inherited", ide2=None)
    healthy.cluster.set_config(9001, agent=1)
    healthy.cluster.set_pool(9000, "tenure")
    assert len(problems(healthy.cli("doctor", "--json"))) == 4

    node = Node(healthy.cluster)
    node.apply = lambda: None  # The lab's grants were not made by roles.
    node.paste(healthy.cli("doctor").stdout)

    assert problems(healthy.cli("doctor", "--json")) == []


def test_an_adopted_guest_out_of_reach_is_named_to_those_who_may_see_it(healthy):
    healthy.cluster.add_vm(104, "legacy")
    healthy.ok("admin", "adopt", {"vmid": 104, "owner": "alice"})

    (found,) = problems(healthy.cli("doctor", "--json"))

    assert found["commands"] == ["pveum pool modify tenure --vms 104 --allow-move 1"]
    assert "legacy" not in healthy.cli("doctor", user="bob").stdout


def test_leases_need_notices_and_a_recent_reap(healthy):
    healthy.set_site(leases={"default": "14d"})
    healthy.config.chmod(0o600)
    messages = [found["message"] for found in problems(healthy.cli("doctor", "--json"))]
    assert ["notice" in messages[0], "never run" in messages[1]] == [True, True]

    healthy.set_site(notify={"default": "json://127.0.0.1:9/"})
    healthy.clock.skipped = -3 * 86400
    healthy.ok("admin", "reap")
    healthy.clock.skipped = 0
    (found,) = problems(healthy.cli("doctor", "--json"))
    assert "last ran" in found["message"]

    healthy.cli("reap")
    assert problems(healthy.cli("doctor", "--json")) == []


def test_a_missing_image_fails_and_the_real_one_passes(healthy, image):
    def verdict(name):
        healthy.set_site(runner={"engine": "podman", "image": name})
        checks = healthy.process("doctor", "--json").json["checks"]
        return next((c["status"], c["hint"]) for c in checks if c["check"] == "image")

    assert verdict("localhost/never-built") == ("failed", "Run `tenure ee build`.")
    assert verdict(image) == ("ok", "")


def test_the_slow_storage_driver_is_a_warning(healthy, monkeypatch):
    engine = SimpleNamespace(name="podman", storage_driver=lambda: "vfs")
    monkeypatch.setattr("tenure.setup.host_checks.find_isolation", lambda _: Isolation(engine))

    result = healthy.cli("doctor")

    assert (result.status, "with vfs" in result.stdout) == (0, True)


def test_the_exercise_leaves_nothing_behind_and_tells_no_secret(healthy):
    volumes = healthy.cluster.volumes()

    result = healthy.cli("doctor", "--exercise", "-vvvv")

    assert result.status == 0
    done = {task.type for task in healthy.cluster.tasks()}
    assert done >= {"qmclone", "qmstart", "qmsnapshot", "qmrollback", "resize", "qmdestroy"}
    assert (healthy.guests(), healthy.rows(), healthy.cluster.volumes()) == ({}, {}, volumes)
    assert healthy.cluster.token_secret not in result.stdout + result.stderr


def test_an_exercise_that_fails_midway_says_where_and_still_deletes_its_vm(healthy):
    healthy.cluster.fail("PUT", "*/resize", 500, "out of space")

    result = healthy.cli("doctor", "--exercise", "--json")

    (found,) = problems(result)
    assert (result.status, found["check"], "out of space" in found["message"]) == (
        1,
        "resize",
        True,
    )
    assert (healthy.guests(), healthy.rows(), result.json["changed"]) == ({}, {}, True)


def test_an_unknown_image_for_the_exercise_is_bad_input(healthy):
    result = healthy.cli("doctor", "--exercise", "--image", "nope", "--json")

    assert (result.status, result.json["error"]["code"]) == (2, "unknown_image")
    assert healthy.cluster.writes == []


def test_no_exercise_follows_a_failed_check(healthy):
    healthy.cluster.revoke("VM.Snapshot")

    assert healthy.cli("doctor", "--exercise").status == 1
    assert healthy.cluster.writes == []


@pytest.mark.parametrize("granted", ["/sdn/zones/campus/lab1", "/sdn/zones/campus/lab1/7"])
def test_a_vnet_is_checked_in_the_zone_where_it_was_granted(healthy, granted):
    healthy.set_site(networks={"lab": {"bridge": "lab1", "vlan": 7}})

    def about_privileges():
        return [c for c in problems(healthy.cli("doctor", "--json")) if c["check"] == "privileges"]

    (found,) = about_privileges()
    assert "If lab1 is an SDN VNet" in found["hint"]
    healthy.cluster.grant(granted, "SDN.Use")
    assert about_privileges() == []


def test_a_token_with_privilege_separation_is_told_why_its_grants_do_nothing(healthy):
    healthy.cluster.add_token(healthy.cluster.token_id, healthy.cluster.token_secret, privsep=True)

    result = healthy.cli("doctor")

    assert (result.status, "--tokens 'tenure@pve!runner'" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"notify": {"default": "canary@example"}}, "notify.default"),
        ({"users": {"bob": {"notify": "canary@example"}}}, "users.bob.notify"),
    ],
)
def test_a_notice_url_that_can_never_work_fails(healthy, keys, named):
    healthy.set_site(leases={"default": "14d"}, **keys)
    result = healthy.cli("doctor")
    assert (result.status, named in result.stdout, "canary" in result.stdout) == (1, True, False)
