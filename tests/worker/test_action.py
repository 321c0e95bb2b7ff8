"""The actions as people's own playbooks call them."""

import runpy
from dataclasses import fields, replace

import pytest
import yaml

from tenure import __version__
from tenure.model.action_arguments import DOCUMENTED, InfoArguments
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest
from tenure.model.vm_filter import Filter
from tenure.worker.task import Task, read_vms
from tests.support.account import ROOT
from tests.support.lab import ME, Report, run_task


def call(lab, arguments, *, check=False):
    return Task(arguments, {}, {}, {"TENURE_CONFIG": str(lab.config)}, check, print)


def vm(lab, *, check=False, **arguments):
    return run_task(call(lab, arguments, check=check))


def vm_info(lab, **arguments):
    return Report.of(read_vms(call(lab, arguments)))


def test_name_and_the_fields_beside_it_describe_one_vm(lab):
    first, again = (vm(lab, name="web1", cores=2, memory="2G") for _ in range(2))

    assert (first.changed, again.changed, again.status) == (True, False, "ok")
    assert (lab.guest("web1").config["cores"], lab.row("web1").memory_mib) == (2, 2048)
    assert "together" in vm(lab, name="web1", vms=[{"name": "web2"}]).error["message"]
    assert not VmRequest.model_fields.keys() & {"state", "wait", *JobRequest.model_fields}


def test_absent_gives_one_answer_for_no_vm_and_for_anothers_and_audits_it(lab):
    lab.set_site(admins=["admin"])
    never_existed = vm(lab, name="web1", state="absent")
    row = lab.create("alice", "web1")
    before = len(lab.audit())

    anothers = vm(lab, name="web1", state="absent")

    assert (anothers.status, anothers.changed, anothers.vms) == ("ok", False, [])
    assert anothers.as_json() | {"job": None} == never_existed.as_json() | {"job": None}
    assert lab.rows() == {"web1": row}
    assert any(e["actor"] == ME and "web1" in str(e) for e in lab.audit()[before:])
    assert vm(lab, operation="delete", vms=[{"name": "web1"}]).error["code"] == "no_such_vm"


@pytest.mark.parametrize("state", ["present", "started", "absent"])
def test_an_empty_list_changes_nothing_but_a_missing_one_is_an_error(lab, state):
    row = lab.create(ME, "web1")

    result = vm(lab, vms=[], state=state)

    assert (result.status, result.changed, lab.rows()) == ("ok", False, {"web1": row})
    assert vm(lab, state=state).status == "invalid"


@pytest.mark.parametrize("arguments", [{"state": "gone", "name": "web1"}, {"state": "absent"}])
def test_a_state_must_be_known_and_takes_no_vm_from_variables(lab, arguments):
    row = lab.create(ME, "web1")

    result = run_task(replace(call(lab, arguments), variables={"vm_name": "web1"}))

    assert (result.status, lab.rows()) == ("invalid", {"web1": row})


def test_a_lease_for_an_existing_vm_gets_a_warning(lab):
    assert vm(lab, name="web1", lease="2d").warnings == []
    ends = lab.row("web1").expires

    (warning,) = vm(lab, name="web1", lease="9d").warnings

    assert "`tenure renew web1`" in warning
    assert lab.row("web1").expires == ends


def test_an_undocumented_key_gets_a_warning_and_hints_name_only_documented_ones(lab):
    result = vm(lab, name="web1", batch="shop")
    hint = vm(lab, name="web1", zzzzzz=1).error["hint"]

    assert result.status == "ok"
    assert [warning.split()[0] for warning in result.warnings] == ["batch"]
    assert hint == f"Choose from {', '.join(DOCUMENTED)}."


def test_wait_fails_a_silent_vm_keeps_it_and_skips_a_stopped_one(lab):
    vms = [{"name": "on"}, {"name": "off", "power": "stopped"}]
    assert vm(lab, vms=vms, wait=True, check=True).status == "ok"

    result = vm(lab, vms=vms, wait=True, ssh_timeout=1)

    assert (result.status, result.changed) == ("failed", True)
    assert {v["name"]: bool(v["error"]) for v in result.vms} == {"on": True, "off": False}
    assert lab.guest("on").status == "running"


def test_vm_info_reads_only_the_callers_vms(lab):
    lab.create(ME, "web1", tags=["web"])
    lab.create(ME, "db1")
    lab.create("alice", "hers", tags=["web"])
    lab.set_site(admins=["admin"])

    def names(**arguments):
        result = vm_info(lab, **arguments)
        assert (result.status, result.changed) == ("ok", False)
        return sorted(found["name"] for found in result.vms)

    assert names() == ["db1", "web1"]
    assert names(tag="web") == names(name=lab.row("web1").vmid) == ["web1"]
    assert names(name="hers") == names(name="nothing") == []
    assert vm_info(lab, all=True).error["code"] == "not_admin"
    for bad in ({"name": "web1", "tag": "web"}, {"tag": ""}, {"name": ""}, {"tags": "web"}):
        assert vm_info(lab, **bad).status == "invalid"


def test_vm_info_has_every_filter_of_list():
    filters = {field.name for field in fields(Filter)} - {"everyone"}

    assert InfoArguments.model_fields.keys() == filters | {"name", "all"}


def test_the_collections_docs_are_those_of_the_models():
    generated = runpy.run_path(ROOT / "scripts/collection_docs.py")["generated"]()

    stale = [path.name for path, text in generated.items() if path.read_text() != text]
    assert stale == [], "Run `make docs`."
    page = runpy.run_path(ROOT / "project/plugins/modules/vm.py")["DOCUMENTATION"]
    assert yaml.safe_load(page)["options"].keys() == {*DOCUMENTED, "operation"}


def test_the_collection_has_the_packages_version():
    helper = runpy.run_path(ROOT / "project/plugins/plugin_utils/package.py")
    galaxy = yaml.safe_load((ROOT / "project/galaxy.yml").read_text())

    assert helper["VERSION"] == galaxy["version"] == __version__
    assert f"\n## {__version__}\n" in (ROOT / "project/CHANGELOG.md").read_text()
