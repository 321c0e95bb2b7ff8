from urllib.parse import unquote

import pytest
import yaml

from tests.provision.conftest import ADDRESS
from tests.provision.guest import guest_image, running_guest
from tests.setup.conftest import problems
from tests.support.account import run
from tests.support.commands import every_command
from tests.support.lab import ME
from tests.support.postgres import PASSWORD

STATIC = ("--subnet", "127.60.0.0/24", "--range", "127.60.0.50-127.60.0.99", "--vlan", "60")
MORE_IMAGES = """images:
  rocky: {iso: "local:iso/rocky-10.iso", storage: local-lvm, disk: 8G}
  alpine: {ostemplate: "local:vztmpl/alpine.tar.xz", storage: local-lvm, disk: 4G}
"""
BATCH = "name: lab\nvms: [{name: 'lab-{n}', count: 2, meta: {service: lab, instance: dev}}]\n"
DAILY_WORK = """
doctor --exercise
catalog
create web1 --cores 2 --memory 2G --disk 10G --tags a,b --notes hello --agent --vga std
create local1 --image debian-local --full
snapshot create web1 first
configure web1 --cores 3 --ip 127.60.0.77 --firewall --boot order=scsi0 --yes
snapshot list web1
snapshot rollback web1 first --yes
snapshot delete web1 first
stop web1
start web1
reboot web1
console web1 --dry-run
renew web1 --lease 3d
clone web1 copy1
rename copy1 copy2
configure copy2 --disks 1G --yes
configure copy2 --remove-disk scsi1 --yes
rebuild copy2 --yes
share copy2 --with bob
unshare copy2 --with bob
sync-keys copy2 --yes
delete copy2 --yes
undelete copy2
delete copy2 --now --yes
transfer web1 --to bob
list --all
show web1
quota --all
report
report --only idle
metrics
hosts --domain vms.example.org
ssh-config
apply - --yes
plan -
inventory --list
destroy - --now --yes
release local1
adopt --pool tenure --owner bob
reap
reconcile
jobs
audit list
audit head
audit export
audit verify
audit prune --older-than 30d --yes
ledger backup copy.db
ledger upgrade
ledger rebind --yes
ledger init --yes
awx export --project-url https://git.example.org/site.git
schema site
collection path
delete web1 local1 --now --yes
"""
LOGGING_IN = """
provision web1 --step mark
play site.yml
ssh web1 -- -i own-key touch /tmp/by-ssh
gate {me} --config site/tenure.yml
ledger copy {database} --yes
"""
NEED_NO_SITE = {("init",), ("ee", "build"), ("demo",)}
# The portal runs the commands above through the same client, and needs no right of its own.
OF_THE_PORTAL = {("serve",), ("login-link",), ("logout",)}


@pytest.fixture(params=[8, 9])
def version(request):
    return request.param


def test_no_command_is_left_out_here():
    lines = [tuple(line.split()) for line in (DAILY_WORK + LOGGING_IN).splitlines()]
    left_out = every_command().keys() - {line[:n] for line in lines for n in (1, 2)}
    assert left_out == NEED_NO_SITE | OF_THE_PORTAL


@pytest.mark.slow
def test_what_init_prints_is_enough_for_daily_work(newcomer, monkeypatch):
    monkeypatch.chdir(newcomer.lab.folder)
    newcomer.cluster.set_config(9000, serial0="socket")
    newcomer.set_up(*STATIC, "--trash", "24h")

    for line in DAILY_WORK.strip().splitlines():
        result = newcomer.cli(*line.split(), stdin=BATCH)
        assert result.status == 0, (line, result.stdout, result.stderr)
        assert "refuses the token" not in result.stderr, line

    assert newcomer.lab.guests() == {}


@pytest.mark.slow
def test_what_init_prints_is_enough_to_log_in_and_to_serve_others(newcomer, podman, postgres):
    lab, site_folder = newcomer.lab, newcomer.config.parent
    newcomer.set_up(*STATIC)
    run("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", lab.folder / "own-key")
    (lab.folder / ".ssh/id_ed25519").symlink_to(lab.folder / "own-key")
    (lab.folder / ".ssh/id_ed25519.pub").write_text((lab.folder / "own-key.pub").read_text())
    (site_folder / "secret").touch(mode=0o600)
    (site_folder / "secret").write_text(PASSWORD)
    (site_folder / "roles/mark/tasks").mkdir(parents=True)
    (site_folder / "roles/mark/tasks/main.yml").write_text("- command: touch /tmp/by-step")
    (lab.folder / "site.yml").write_text("- {hosts: all, tasks: [command: touch /tmp/by-play]}")
    lines = LOGGING_IN.format(me=ME, database=postgres.new_database()).strip().splitlines()
    from_sshd = {"SSH_ORIGINAL_COMMAND": "stop web1", "SSH_CONNECTION": "127.0.0.1 1 127.0.0.1 22"}

    with running_guest(guest_image(podman), ADDRESS) as guest:
        site = yaml.safe_load(newcomer.config.read_text())
        site["images"][site["defaults"]["image"]]["ssh_port"] = guest.port
        site["provision"] = {"secret_file": "secret", "steps": {"mark": {"role": "mark"}}}
        newcomer.config.write_text(yaml.safe_dump(site | {"ledger_password_file": "secret"}))
        assert newcomer.cli("create", "web1").status == 0
        guest.authorize(*unquote(newcomer.cluster.guest(8000).config["sshkeys"]).splitlines())
        for line in lines:
            home = {"HOME": str(lab.folder)}
            result = lab.process(*line.split(), env=home | (from_sshd if "gate" in line else {}))
            assert result.status == 0, (line, result.stdout, result.stderr)
            assert "refuses the token" not in result.stderr, line
        assert guest.shell("cd /tmp; echo by-*") == "by-play by-ssh by-step\n"

    assert newcomer.cluster.guest(8000).status == "stopped"


def test_what_init_prints_is_enough_to_learn_a_dhcp_address(newcomer):
    newcomer.set_up()
    assert newcomer.cli("create", "web1", "--agent").status == 0
    mac = newcomer.cluster.guest(8000).config["net0"].split(",")[0].partition("=")[2]
    address = {"ip-address": "192.0.2.7", "ip-address-type": "ipv4", "prefix": 24}
    nic = {"name": "eth0", "hardware-address": mac.lower(), "ip-addresses": [address]}
    newcomer.cluster.set_agent(8000, interfaces=[nic])

    assert "192.0.2.7" in newcomer.cli("inventory", "--host", "web1").stdout


def test_what_doctor_adds_is_enough_for_an_iso_and_a_container(newcomer):
    newcomer.set_up(*STATIC)
    newcomer.config.write_text(newcomer.config.read_text().replace("images:\n", MORE_IMAGES))

    advice = newcomer.cli("doctor")
    assert advice.status == 1
    newcomer.node.paste(advice.stdout)

    for image in ("rocky", "alpine"):
        result = newcomer.cli("doctor", "--exercise", "--image", image, "--json")
        assert (result.status, problems(result)) == (0, [])


def test_outside_its_pool_the_token_may_only_look_and_clone(newcomer):
    newcomer.set_up()

    on_guests = {
        (path, privilege) for path, privilege in newcomer.node.held() if path.startswith("/vms")
    }
    assert on_guests == {
        ("/vms", "VM.Audit"),
        *((f"/vms/{vmid}", p) for vmid in (9000, 9001) for p in ("VM.Audit", "VM.Clone")),
    }
    assert newcomer.cluster.writes == []


def test_doctor_names_each_privilege_that_is_taken_from_a_path(newcomer):
    newcomer.set_up(*STATIC)
    assert problems(newcomer.cli("doctor", "--json")) == []

    for path, privilege in newcomer.node.held():
        newcomer.cluster.revoke(privilege, path)
        result = newcomer.cli("doctor", "--json")
        newcomer.node.apply()

        assert f"lacks {privilege} on {path}," in problems(result)[0]["message"]
        is_optional = privilege in ("VM.Monitor", "VM.Console", "VM.Clone") and "pool" in path
        assert result.status == (0 if is_optional else 1)


def test_doctors_lines_mend_each_role_that_has_lost_a_privilege(newcomer):
    newcomer.set_up(*STATIC)
    before = newcomer.node.held()

    for role in list(newcomer.node.roles):
        newcomer.node.take_from_role(role, max(newcomer.node.roles[role]))
        newcomer.node.paste(newcomer.cli("doctor").stdout)

        assert newcomer.node.held() == before


def test_doctors_lines_can_stand_in_for_the_second_lines_of_init(newcomer):
    newcomer.make_token()
    newcomer.init(*STATIC)

    newcomer.node.paste(newcomer.cli("doctor").stdout)
    # Only a token with Pool.Audit can tell that the pool is missing.
    newcomer.node.paste(newcomer.cli("doctor").stdout)

    assert problems(newcomer.cli("doctor", "--json")) == []
