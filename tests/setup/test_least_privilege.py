import pytest

from tests.setup.conftest import problems

pytestmark = pytest.mark.parametrize("version", [8, 9])

STATIC = ("--subnet", "127.60.0.0/24", "--range", "127.60.0.50-127.60.0.99", "--vlan", "60")
MORE_IMAGES = """images:
  rocky: {iso: "local:iso/rocky-10.iso", storage: local-lvm, disk: 8G}
  alpine: {ostemplate: "local:vztmpl/alpine.tar.xz", storage: local-lvm, disk: 4G}
"""
BATCH = "name: lab\nvms: [{name: 'lab-{n}', count: 2, meta: {service: lab, instance: dev}}]\n"
EVERY_COMMAND = """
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
renew web1 --lease 3d
transfer web1 --to bob
list --all
show web1
quota --all
report
ssh-config
apply - --yes
plan -
inventory --list
destroy - --yes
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
awx export --project-url https://git.example.org/site.git
delete web1 local1 --yes
"""


def test_what_init_prints_is_enough_for_every_command(newcomer, monkeypatch):
    monkeypatch.chdir(newcomer.lab.folder)
    newcomer.set_up(*STATIC)

    for line in EVERY_COMMAND.strip().splitlines():
        result = newcomer.cli(*line.split(), stdin=BATCH)
        assert result.status == 0, (line, result.stdout, result.stderr)
        assert "refuses the token" not in result.stderr, line

    assert newcomer.lab.guests() == {}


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
        assert result.status == (0 if privilege == "VM.Monitor" else 1)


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
