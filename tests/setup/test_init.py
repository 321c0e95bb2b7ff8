import os
import stat
from datetime import timedelta

import pytest

from tenure.model.sitefile import load_site
from tenure.setup.init import Given, set_up
from tests.setup.conftest import problems
from tests.support.lab import ME


class Typist:
    """Answers init's questions in turn, and pastes on the node whatever it is given."""

    interactive = True

    def __init__(self, node, *answers):
        self.node, self.answers, self.told = node, list(answers), []

    def tell(self, text):
        self.told.append(text)

    def give_lines(self, _heading, lines):
        self.node.paste("\n".join(lines))

    def ask(self, _question, default=""):
        return self.answers.pop(0) or default

    ask_secret = ask


NO_FLAGS = Given("tenure@pve!runner", "tenure", None, None, None, None, (), None, {}, "none")


def test_the_site_has_the_caller_as_admin_no_leases_and_a_private_token(newcomer):
    result = newcomer.set_up()

    file = load_site(newcomer.config, {})
    assert (file.site.admins, file.site.leases) == ((ME,), None)
    assert {name: image.template for name, image in file.site.images.items()} == {
        "debian-13": "9000",
        "debian-local": "9001",
    }
    assert file.api_secret() == newcomer.cluster.token_secret
    assert stat.S_IMODE(newcomer.config.with_name("token").stat().st_mode) == 0o600
    assert file.api_secret() not in result.stdout + result.stderr + newcomer.config.read_text()


@pytest.mark.parametrize(
    ("flags", "written"),
    [((), (None, None)), (("--trash", "2d", "--transfers", "accept"), (timedelta(2), "accept"))],
)
def test_without_a_terminal_only_a_flag_sets_the_trash_and_consent(newcomer, flags, written):
    assert newcomer.init("--trash", "soon").status == 2
    newcomer.set_up(*flags)

    site = load_site(newcomer.config, {}).site
    assert (site.trash, site.transfers) == written


@pytest.mark.parametrize("flags", [(), ("--exclusive",)])
def test_without_a_terminal_only_a_flag_makes_the_range_exclusive(newcomer, flags):
    assert newcomer.init("--exclusive").status == 2
    newcomer.set_up("--subnet", "127.60.0.0/24", "--range", "127.60.0.50-127.60.0.60", *flags)

    assert load_site(newcomer.config, {}).site.networks["lan"].exclusive == bool(flags)


def test_prompts_alone_lead_to_a_vm_and_a_slip_is_asked_again(newcomer):
    cluster = newcomer.cluster
    typist = Typist(
        newcomer.node,
        *(cluster.url, "y", "a wrong secret", cluster.token_secret, "4242", "9000"),
        *("not a subnet", "127.60.0.0/24", "", "127.60.0.50-60", "127.60.0.50-127.60.0.60"),
        *("", "9999", "60"),
        *("", "", "perhaps", "n"),
    )

    set_up(newcomer.config, ME, NO_FLAGS, typist)

    assert typist.answers == []
    site = load_site(newcomer.config, {}).site
    assert (site.trash, site.transfers) == (timedelta(hours=24), None)
    assert site.networks["lan"].exclusive
    assert cluster.fingerprint in "".join("".join(typist.told).split())
    assert newcomer.cli("create", "web1").status == 0
    assert cluster.guest(8000).config["ipconfig0"] == "ip=127.60.0.50/24,gw=127.60.0.1"
    assert "tag=60" in cluster.guest(8000).config["net0"]


@pytest.mark.parametrize("trust", [(), ("--fingerprint", "00" * 32), ("--ca-file", "token")])
def test_no_secret_goes_to_a_certificate_that_is_not_confirmed(newcomer, trust, monkeypatch):
    monkeypatch.chdir(newcomer.lab.folder)

    result = newcomer.cli(
        "init", "--url", newcomer.cluster.url, "--token-secret-file", "token", *trust
    )

    assert (result.status, newcomer.cluster.requests) == (2, [])
    assert newcomer.cluster.fingerprint in result.stderr
    assert not newcomer.config.parent.exists()


def test_a_ca_is_kept_in_place_of_a_fingerprint(newcomer):
    newcomer.make_token()
    cluster = newcomer.cluster

    result = newcomer.cli(
        *("init", "--url", cluster.url, "--ca-file", cluster.ca_file, "--token-secret-file", "-"),
        stdin=cluster.token_secret + "\r\n",
    )

    access = load_site(newcomer.config, {}).site.proxmox
    assert (result.status, access.ca_file, access.fingerprint) == (0, cluster.ca_file, None)


@pytest.mark.parametrize("name", ["tenure.yml", "token"])
def test_nothing_is_overwritten(newcomer, name):
    newcomer.make_token()
    newcomer.config.parent.mkdir()
    newcomer.config.with_name(name).write_text("mine")

    result = newcomer.init("--json")

    assert (result.status, result.json["error"]["code"]) == (2, "exists")
    assert {p.name: p.read_text() for p in newcomer.config.parent.iterdir()} == {name: "mine"}


def test_a_token_that_sees_nothing_is_given_the_lines_to_see(newcomer):
    newcomer.cluster.add_token(newcomer.cluster.token_id, newcomer.cluster.token_secret)

    blind = newcomer.init("--json")
    assert (blind.status, newcomer.config.exists()) == (2, False)
    newcomer.node.paste("\n".join(blind.json["commands"]))

    assert newcomer.init().status == 0


def test_with_no_template_the_printed_lines_make_one_where_other_guests_live(newcomer):
    cluster = newcomer.cluster
    cluster.delete(9000)
    cluster.delete(9001)
    cluster.add_bridge("vmbr7")
    cluster.add_vm(9000, "old", scsi0="ceph:4", net0="virtio,bridge=vmbr7")

    newcomer.set_up()

    made = cluster.guest(9001).config
    assert (made["scsi0"].partition(":")[0], "bridge=vmbr7" in made["net0"]) == ("ceph", True)
    result = newcomer.cli("doctor", "--exercise", "--json")
    assert (result.status, problems(result)) == (0, [])


def test_copies_of_a_template_become_one_image_and_odd_names_stay_apart(newcomer):
    drives = {"template": True, "scsi0": "local-lvm:4", "ide2": "local-lvm:cloudinit"}
    newcomer.cluster.add_vm(9002, "debian-local", node="pve2", **drives)
    newcomer.cluster.add_vm(9003, "2404", ciuser="a: b", **drives)
    newcomer.cluster.add_vm(9004, "windows", template=True, scsi0="ceph:4")

    newcomer.set_up()

    images = load_site(newcomer.config, {}).site.images
    assert {name: (image.template, image.user) for name, image in images.items()} == {
        "debian-13": ("9000", "debian"),
        "debian-local": ("debian-local", "debian"),
        "template-9003": ("9003", "cloud-user"),
    }
    assert newcomer.cli("create", "a", "--image", "debian-local", "--node", "pve2").status == 0


@pytest.mark.parametrize(
    "flags",
    [
        ("--template", "4242"),
        ("--storage", "a,b"),
        ("--pool", "x; reboot"),
        ("--bridge", "vmbr0\nadmins: [eve]"),
        ("--subnet", "127.60.0.0/24"),
        ("--subnet", "127.60.0.0/24", "--range", "127.61.0.1-127.61.0.9"),
    ],
)
def test_a_bad_flag_writes_no_file_and_prints_no_line(newcomer, flags):
    newcomer.make_token()

    result = newcomer.init(*flags)

    assert (result.status, result.stdout, os.path.lexists(newcomer.config.parent)) == (2, "", False)


def test_a_missing_ca_file_is_noticed_before_a_token_is_asked_for(newcomer):
    result = newcomer.cli(
        "init", "--url", newcomer.cluster.url, "--ca-file", newcomer.config.with_name("missing.pem")
    )

    assert (result.status, result.stdout) == (2, "")
    assert "missing.pem" in result.stderr
