"""What Proxmox accepts is accepted, or refused with the reason."""

import shlex

import pytest

from tenure.errors import InvalidError
from tenure.model.cluster import ProxmoxAccess, is_token_id
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest
from tenure.model.site import Image
from tenure.model.validation import validate
from tenure.proxmox import privileges
from tests.support.lab import public_key

USERS = ["kim.o'lee@example.org@sso", "kim#EXT#@sso", "host$@ad", 'a?&"\\*@pve']


@pytest.mark.parametrize("user", USERS)
def test_a_vm_lives_its_whole_life_under_any_token(lab, user):
    lab.cluster.add_token(f"{user}!runner", lab.cluster.token_secret)
    wanted = (privileges.guest_role(9), privileges.TEMPLATE, privileges.STORAGE)
    for role in (*wanted, privileges.NETWORK, privileges.NODES):
        lab.cluster.grant("/", *role.privileges, to=user)
    lab.set_site(proxmox={"token_id": f"{user}!runner"})
    lab.create("alice", "web1")
    assert lab.guest("web1").status == "running"
    lab.ok("alice", "delete", "web1")
    assert lab.guests() == {}


@pytest.mark.parametrize("user", [*USERS, "a=b!c@pve"])
def test_printed_lines_give_a_shell_the_same_user(user):
    token_id = f"{user}!runner"
    access = validate(ProxmoxAccess, {"url": "pve1", "token_id": token_id})
    assert user in shlex.split(privileges.line_to_manage(access, 100))
    assert token_id in shlex.split(privileges.separation_note(token_id))
    assert (is_token_id(token_id), is_token_id(user)) == (True, False)


@pytest.mark.parametrize(
    ("field", "given", "read"),
    [
        ("vga", "clipboard=vnc,memory=32,type=qxl", "qxl,clipboard=vnc,memory=32"),
        ("vga", "memory=32", "memory=32"),
        ("boot", "legacy=cdn", "cdn"),
        ("user", "kim@corp.example.org", "kim@corp.example.org"),
        ("user", "3dprint", "3dprint"),
        ("user", "a" * 40, "a" * 40),
        ("storage", "s" * 80, "s" * 80),
        ("tags", "t" * 80, ("t" * 80,)),
        ("searchdomain", "ad_1.example.org.", ("ad_1.example.org",)),
    ],
)
def test_a_value_that_proxmox_takes_is_taken(field, given, read):
    assert getattr(validate(VmRequest, {field: given}), field) == read


@pytest.mark.parametrize(
    ("field", "given"),
    [("vga", "std,qxl"), ("vga", ""), ("user", "no"), ("user", "1234"), ("user", "-oProxy")],
)
def test_a_value_that_would_be_misread_is_refused(field, given):
    with pytest.raises(InvalidError, match=f"^{field}"):
        validate(VmRequest, {field: given})


def test_long_names_many_disks_and_a_capital_current_are_taken():
    assert validate(Image, {"template": "a" * 60 + ".example.org"}).template
    assert len(validate(VmRequest, {"disks": ["1G"] * 20}).disks) == 20
    job = {"operation": "snapshot", "vms": [{"name": "web1"}]}
    assert validate(JobRequest, job | {"snapshot": "Current"}).snapshot == "Current"


def test_the_older_boot_order_and_a_clipboard_reach_the_guest(lab):
    lab.create("alice", "web1", boot="cdn", vga="std,clipboard=vnc")
    config = lab.guest("web1").config
    assert (config["boot"], config["vga"]) == ("cdn", "std,clipboard=vnc")


@pytest.mark.parametrize("name", ["Win 11 (x64) [en].iso", "debian-13~rc1.iso", "build=7.iso"])
def test_an_iso_may_have_any_name(lab, name):
    lab.cluster.add_file(f"local:iso/{name}")
    lab.set_site(images={"odd": {"iso": name, "storage": "local-lvm", "disk": "8G"}})
    lab.create("alice", "web1", image="odd")
    assert f"local:iso/{name}," in lab.guest("web1").config["ide2"]


def test_a_comma_in_an_isos_name_is_refused_as_that():
    with pytest.raises(InvalidError, match="without a comma"):
        validate(Image, {"iso": "local:iso/a,media=disk.iso"})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"cert-authority {public_key('a')}", r"options .*\(cert-authority\)"),
        (f'from="10.0.0.0/8,pty",no-pty {public_key("a")}', r"options .*\(from, no-pty\)"),
        (f'command="echo \\"a b\\"",restrict {public_key("a")}', r"\(command, restrict\)"),
        ("ssh-dss AAAAB3NzaC1kc3M=", "DSA"),
        ("ssh-ed25519-cert-v01@openssh.com AAAA", "certificate"),
    ],
)
def test_a_key_line_that_is_not_installed_is_refused_for_its_cause(line, cause):
    with pytest.raises(InvalidError, match=cause):
        validate(VmRequest, {"ssh_keys": line})
