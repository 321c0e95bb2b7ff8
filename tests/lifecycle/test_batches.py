import pytest

from tenure.lifecycle.execution.admission import confirmation, preview
from tests.support.lab import order_of

TEN = "name: ten\nvms:\n" + "".join(f"  - name: vm{number}\n" for number in range(10))


def run(lab, command, text, *flags, user="alice"):
    (lab.folder / "batch.yml").write_text(text)
    return lab.cli(command, lab.folder / "batch.yml", *flags, user=user)


def apply(lab, text, *flags, **options):
    result = run(lab, "apply", text, "--yes", "--json", *flags, **options)
    assert result.status == 0, result.stderr
    return result.json


def test_plan_shows_changes_by_hand_restarts_and_the_quota(lab):
    lab.set_site(quotas={"default": {"cores": 8}})
    text = "name: b\nvms: [{name: 'web{n}', count: %d, cores: 2}]"
    apply(lab, text % 2)
    lab.cluster.set_config(lab.row("web1").vmid, cores=1)
    with lab.cluster.recording() as requests:
        plan = run(lab, "plan", text % 3)
    assert plan.status == 4
    for words in ("~ web1: configure, with a restart", "cores: 1 -> 2", "+ web3: create", "6 of 8"):
        assert words in plan.stdout
    assert "web2" not in plan.stdout
    assert not any(request.is_write for request in requests)
    assert run(lab, "plan", text % 5).status == 3


def test_plan_of_unchanged_vms_costs_two_requests_each_and_no_job(lab):
    job = apply(lab, TEN)["job"]
    with lab.cluster.recording() as requests:
        assert run(lab, "plan", TEN).status == 0
    assert len(requests) == 20 + 1  # The first asks which cluster this is.
    assert [entry["id"] for entry in lab.cli("jobs", "--json").json["jobs"]] == [job]


def test_a_vm_deleted_by_hand_is_a_difference_and_is_never_rebuilt(lab):
    apply(lab, TEN)
    lab.cluster.delete(lab.row("vm3").vmid)
    assert run(lab, "plan", TEN).status == 4
    assert run(lab, "apply", TEN, "--yes").status == 1
    assert len(lab.guests()) == 9


def test_what_left_the_file_is_deleted_only_with_prune(lab):
    apply(lab, TEN)
    nine = TEN.removesuffix("  - name: vm9\n")
    assert not apply(lab, nine)["changed"]
    assert run(lab, "apply", nine, "--prune").status == 2
    assert len(lab.guests()) == 10
    apply(lab, nine, "--prune")
    assert sorted(guest.name for guest in lab.guests().values()) == [f"vm{n}" for n in range(9)]


@pytest.mark.parametrize(
    ("text", "status"), [("", 2), ("name: ten\nvms:\n", 2), ("name: ten\nvms:\n  - name: vm0\n", 3)]
)
def test_a_file_that_was_emptied_or_cut_off_deletes_nothing(lab, text, status):
    apply(lab, TEN)
    assert run(lab, "apply", text, "--prune", "--yes").status == status
    assert len(lab.guests()) == 10


def test_two_people_use_one_batch_name_without_meeting(lab):
    apply(lab, "name: lab\nvms: [{name: hers}]")
    apply(lab, "name: lab\nvms: [{name: his}]", "--prune", user="bob")
    assert run(lab, "destroy", "name: lab", "--yes", user="bob").status == 0
    assert [guest.name for guest in lab.guests().values()] == ["hers"]


def test_a_batch_never_takes_over_a_vm_that_it_did_not_make(lab):
    lab.create("alice", "precious")
    assert run(lab, "apply", "name: b\nvms: [{name: precious}]", "--yes").status == 3
    assert run(lab, "destroy", "name: b\nvms: [{name: precious}]", "--yes").status == 0
    assert lab.guest("precious").status == "running"


@pytest.mark.parametrize(("operation", "options"), [("transfer", {"to": "carol"}), ("release", {})])
def test_a_transferred_or_released_vm_leaves_its_batch(lab, operation, options):
    apply(lab, "name: b\nvms: [{name: kept, team: web}, {name: other}]")
    lab.ok("admin", operation, "kept", **options)
    assert run(lab, "destroy", "name: b", "--yes").status == 0
    assert [guest.name for guest in lab.guests().values()] == ["kept"]


def test_a_stopped_vm_a_newer_template_and_another_lease_are_no_difference(lab):
    apply(lab, "name: b\nvms: [{name: web1, image: debian-13, lease: 1d}]")
    lab.ok("alice", "stop", "web1")
    lab.set_site(images={"debian-13": {"template": 9001}}, defaults={"size": "large"})
    assert run(lab, "plan", "name: b\nvms: [{name: web1, image: debian-13, lease: 9d}]").status == 0
    apply(lab, "name: b\nvms: [{name: web1, power: running}]")
    assert lab.guest("web1").status == "running"


def test_an_expired_vm_is_reported_and_skipped(lab):
    lab.ok("alice", "apply", {"name": "web1", "lease": "1d"}, batch="b")
    lab.clock.skip("2d")
    report = lab.ok("alice", "apply", {"name": "web1", "cores": 2}, batch="b")
    assert "expired" in report.vms[0]["warnings"][0]
    assert lab.guest("web1").config["cores"] == 1


@pytest.mark.parametrize("meanwhile", ["another field", "a restart", "another deletion"])
def test_apply_does_no_more_than_the_plan_that_was_confirmed(lab, meanwhile):
    web1 = {"name": "web1", "power": "stopped", "tags": "a"}
    lab.ok("alice", "apply", web1, batch="b")
    wanted, options = {"name": "web1", "cores": 2, "tags": "a"}, {"batch": "b", "prune": True}
    confirmed = confirmation(preview(lab.context("alice"), order_of("apply", wanted, **options)))
    if meanwhile == "another field":
        lab.cluster.set_config(8000, tags="b")
    elif meanwhile == "a restart":
        lab.cluster.start(8000)
    else:
        lab.ok("alice", "apply", web1, "web2", batch="b")
    with lab.cluster.recording() as requests:
        report = lab.run("alice", "apply", wanted, confirmed=confirmed, **options)
    assert report.error["code"] == "plan_changed"
    assert not any(request.is_write for request in requests)


@pytest.mark.parametrize("fields", ["ssh_keys: []", "onboot: true, options: {onboot: 0}"])
def test_fields_that_creation_reads_its_own_way_are_no_difference_later(lab, fields):
    text = f"name: b\nvms: [{{name: web1, {fields}}}]"
    apply(lab, text, user="admin")
    assert run(lab, "plan", text, user="admin").status == 0


def test_an_entrys_size_outranks_only_the_defaults_that_it_gives_itself(lab):
    sized = "[{name: a, size: large}, {name: b, size: small}]"
    apply(lab, f"name: b\ndefaults: {{cores: 2, disk: 20G}}\nvms: {sized}")
    assert [(vm.cores, vm.disk_mib // 1024) for vm in lab.rows().values()] == [(4, 40), (1, 20)]


@pytest.mark.parametrize("file", ["short", '"a\\0"'])
def test_a_password_file_is_checked_before_anything_is_made(lab, file):
    (lab.folder / "short").write_text("abc")
    assert run(lab, "plan", f"name: b\nvms: [{{name: a, password_file: {file}}}]").status == 2
