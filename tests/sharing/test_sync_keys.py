"""Keys that follow access. tests/provision has the same over a real sshd."""

from urllib.parse import quote

import pytest

from tenure.provision.authorized_keys import script
from tests.faults.invariants import check_history
from tests.faults.test_interruptions import kills, reconcile
from tests.sharing.conftest import (
    ALICE,
    BOB,
    BY_HAND,
    CAROL,
    GIVEN,
    cloud_init_keys,
    forget_key_record,
)


def made(lab, home, **fields):
    """Return its provisioning key."""
    keys = lab.create("alice", "web1", **fields).installed_keys
    home.holds(*keys, BY_HAND)
    return keys[-1]


def test_a_team_vm_gets_every_members_keys_unless_keys_are_named(lab):
    lab.create("alice", "web1", team="web")
    lab.create("alice", "web2", team="web", ssh_keys=[GIVEN])
    assert (cloud_init_keys(lab), cloud_init_keys(lab, "web2")) == ({ALICE, CAROL}, {GIVEN})


def test_over_ssh_it_needs_no_restart_and_keeps_the_host_keys_until_the_next_boot(lab, over_ssh):
    own = made(lab, over_ssh, ssh_keys=[GIVEN], team="web")
    row = lab.row("web1")
    with lab.ledger.write() as db:
        db.vms.save(row.replace(host_keys=BY_HAND))
    lab.ok("alice", "share", "web1", with_user="bob")
    assert lab.run("mallory", "sync_keys", "web1").status == "refused"
    assert lab.ok("alice", "sync_keys", "web1", dry_run=True).changed
    assert BOB not in over_ssh.keys | cloud_init_keys(lab)
    writes = len(lab.cluster.writes)

    assert lab.cli("sync-keys", "--team", "web", user="alice").status == 0

    wanted = {GIVEN, ALICE, BOB, CAROL, own}
    assert (over_ssh.keys, cloud_init_keys(lab)) == (wanted | {BY_HAND}, wanted)
    assert (len(lab.cluster.writes), lab.row("web1").host_keys) == (writes + 1, BY_HAND)
    assert not lab.ok("alice", "sync_keys", "web1").changed
    lab.ok("bob", "reboot", "web1")
    assert lab.row("web1").host_keys is None
    check_history(lab)


def test_it_takes_out_someone_who_has_left_the_site(lab, over_ssh):
    own = made(lab, over_ssh, team="web")
    lab.cluster.set_config(8000, sshkeys=quote("\n".join([ALICE, CAROL, own, GIVEN]), safe=""))
    lab.set_site(users={"carol": None}, teams={"web": ["alice"]})
    lab.ok("alice", "sync_keys", "web1")
    # GIVEN was added by hand in Proxmox.
    assert (over_ssh.keys, cloud_init_keys(lab)) == ({ALICE, own, BY_HAND}, {ALICE, own, GIVEN})


def test_it_reads_keys_and_teams_from_the_people_file(lab, over_ssh):
    own = made(lab, over_ssh, team="web")
    (lab.folder / "people.csv").write_text(f"name,ssh_keys,teams\ndan,{GIVEN},web\n")
    lab.set_site(people="people.csv")
    lab.ok("alice", "sync_keys", "web1")
    assert cloud_init_keys(lab) == {ALICE, CAROL, GIVEN, own}


@pytest.mark.parametrize("recorded", [True, False])
def test_a_transfer_ends_the_keys_that_the_former_owner_gave(lab, over_ssh, recorded):
    own = made(lab, over_ssh, ssh_keys=[GIVEN, ALICE])
    if not recorded:
        forget_key_record(lab)
    lab.set_site(users={"alice": None}, teams={"web": ["carol"]})
    lab.ok("admin", "transfer", "web1", to="bob")
    lab.ok("bob", "sync_keys", "web1")
    assert (over_ssh.keys, cloud_init_keys(lab)) == ({BOB, own, BY_HAND}, {BOB, own})


def test_without_a_record_an_unknown_key_stays_and_a_strangers_goes(lab, over_ssh):
    own = made(lab, over_ssh, ssh_keys=[GIVEN, BOB])
    forget_key_record(lab)
    (vm,) = lab.ok("alice", "sync_keys", "web1").vms
    assert over_ssh.keys == {GIVEN, ALICE, own, BY_HAND}
    assert GIVEN[-8:] in vm["warnings"][0]


def test_apply_and_a_repeated_create_accept_what_it_added(lab, over_ssh):
    request = {"name": "web1", "team": "web", "ssh_keys": [GIVEN]}
    lab.ok("alice", "apply", request, batch="lab")
    lab.create("alice", "web2", ssh_keys=[GIVEN])
    lab.ok("alice", "sync_keys", "web1", "web2")
    assert not lab.ok("alice", "apply", request, batch="lab").changed
    assert not lab.ok("alice", "create", {"name": "web2", "ssh_keys": [GIVEN]}).changed

    lab.ok("alice", "apply", request | {"ssh_keys": [BOB]}, batch="lab")
    lab.ok("alice", "sync_keys", "web1")
    assert over_ssh.keys & {GIVEN, BOB, CAROL} == {BOB, CAROL}


def test_a_key_that_a_rollback_brings_back_is_taken_out_again(lab, over_ssh):
    own = made(lab, over_ssh)
    lab.ok("alice", "snapshot", "web1", snapshot="first")
    lab.ok("alice", "transfer", "web1", to="bob")
    lab.ok("bob", "sync_keys", "web1")
    lab.ok("bob", "rollback", "web1", snapshot="first")
    over_ssh.holds(ALICE, own)
    lab.ok("bob", "sync_keys", "web1")
    assert over_ssh.keys == cloud_init_keys(lab) == {BOB, own}


def test_a_guest_that_does_not_answer_is_not_taken_as_done(lab, over_ssh):
    own = made(lab, over_ssh)
    lab.ok("alice", "transfer", "web1", to="bob")
    over_ssh.reachable = False
    assert lab.run("bob", "sync_keys", "web1").error["code"] == "no_ssh"
    assert (lab.row("web1").pending, cloud_init_keys(lab)) == (None, {ALICE, own})
    over_ssh.reachable = True
    lab.ok("bob", "sync_keys", "web1")
    assert over_ssh.keys == {BOB, own, BY_HAND}


def test_a_stopped_vm_keeps_old_keys_until_it_is_synced_running(lab, over_ssh):
    own = made(lab, over_ssh, power="stopped")
    lab.ok("alice", "transfer", "web1", to="bob")
    (vm,) = lab.ok("bob", "sync_keys", "web1").vms
    assert (cloud_init_keys(lab), lab.guest("web1").status) == ({BOB, own}, "stopped")
    assert "Old keys stay" in vm["warnings"][0]
    lab.ok("bob", "start", "web1")
    lab.ok("bob", "sync_keys", "web1")
    assert over_ssh.keys == {BOB, own, BY_HAND}


def test_a_container_is_synced_over_ssh_only(lab, over_ssh):
    own = made(lab, over_ssh, image="alpine")
    lab.ok("alice", "transfer", "web1", to="bob")
    lab.ok("bob", "sync_keys", "web1")
    assert over_ssh.keys == {BOB, own, BY_HAND}
    lab.set_site(provision=None)
    assert lab.cli("sync-keys", "web1", "--yes", user="bob").status == 3


def test_through_cloud_init_it_asks_restarts_and_says_that_old_keys_stay(lab):
    epoch = lab.create("alice", "web1").key_epoch
    lab.ok("alice", "transfer", "web1", to="bob")
    assert lab.cli("sync-keys", "web1", user="bob").status == 2
    assert cloud_init_keys(lab) == {ALICE}

    done = lab.cli("sync-keys", "web1", "--yes", "--json", user="bob")

    assert (done.json["vms"][0]["restart"], lab.guest("web1").status) == (True, "running")
    assert (cloud_init_keys(lab), lab.row("web1").key_epoch) == ({BOB}, epoch + 1)
    assert "Old keys stay in the guest" in done.stderr
    assert not lab.ok("bob", "sync_keys", "web1").changed


def test_without_a_secret_a_key_that_sync_cannot_remove_is_left_to_the_owner(lab):
    lab.set_site(trash="1d")
    lab.create("alice", "web1", power="stopped")
    for change in ("share", "unshare"):
        (warning,) = lab.ok("alice", change, "web1", with_user="bob").vms[0]["warnings"]
        assert "`tenure sync-keys web1`" in warning
        lab.ok("alice", "sync_keys", "web1")
    lab.ok("alice", "delete", "web1")

    (warning,) = lab.ok("alice", "undelete", "web1").vms[0]["warnings"]

    assert f"...{BOB[-8:]}. Remove them from ~/.ssh/authorized_keys" in warning
    assert "sync-keys" not in warning


def test_without_a_secret_a_containers_owner_is_not_sent_to_sync_keys(lab):
    lab.create("alice", "web1", image="alpine")
    (warning,) = lab.ok("alice", "share", "web1", with_user="bob").vms[0]["warnings"]
    assert warning.endswith("Edit ~/.ssh/authorized_keys inside the guest.")


def test_with_a_secret_sync_keys_is_named_for_old_keys(lab, over_ssh):
    lab.set_site(trash="1d")
    lab.create("alice", "web1", power="stopped")
    for change in ("share", "unshare"):
        lab.ok("alice", change, "web1", with_user="bob")
        lab.ok("alice", "sync_keys", "web1")
    (copy,) = lab.ok("alice", "clone", "web1", new_name="web2").vms
    lab.ok("alice", "delete", "web1")
    (back,) = lab.ok("alice", "undelete", "web1").vms
    assert "`tenure sync-keys web2`" in copy["warnings"][0]
    assert "`tenure sync-keys web1`" in back["warnings"][0]


@pytest.mark.parametrize("way", ["ssh", "cloud-init"])
def test_a_killed_sync_forgets_no_key_that_it_may_have_written(lab, over_ssh, way):
    if way == "cloud-init":
        lab.set_site(provision=None)
    made(lab, over_ssh)
    before = over_ssh.keys, cloud_init_keys(lab)

    def share():
        lab.ok("alice", "share", "web1", with_user="bob")

    for _ in kills(lab, share, "alice", "sync_keys", "web1"):
        reconcile(lab)
        assert lab.guest("web1").status == "running"
        lab.ok("alice", "unshare", "web1", with_user="bob")
        lab.ok("alice", "sync_keys", "web1")
        assert (over_ssh.keys, cloud_init_keys(lab)) == before
    check_history(lab)


def test_the_script_changes_only_the_lines_of_its_keys(home):
    kept = f'# {ALICE}\n\nfrom="10.0.0.1" {CAROL} caf'.encode() + b"\xe9\r\n" + BY_HAND.encode()
    home.file.write_bytes(f'command="a b" {ALICE} old\n{ALICE}\r\n'.encode() + kept)
    home.edit([BOB, CAROL], [ALICE])
    assert home.file.read_bytes() == kept + f"\n{BOB}\n".encode()
    assert [path.name for path in home.file.parent.iterdir()] == ["authorized_keys"]


def test_the_script_makes_a_missing_file_and_does_nothing_when_cut_short(home):
    text = script([BOB], [ALICE])
    home.run(text[: text.rindex("'remove")])
    assert not home.file.exists()
    home.edit([BOB], [ALICE])
    assert (home.keys, home.file.stat().st_mode & 0o777) == ({BOB}, 0o600)
