"""The import file against AWX's rules. `awx import` makes a null of a reference that is wrong."""

import json
import re

import pytest

from tenure.lifecycle.result import JobResult
from tenure.model.variables import SURVEY_FIELDS, VARIABLES
from tenure.worker.results import stats
from tests.awx.stand_in import PROJECT_URL, accepts, by_name
from tests.support import postgres
from tests.support.account import ROOT

EXAMPLES = ROOT / "jobs/awx"
KEY_FIELDS = {
    "credential_type": {"name", "kind"},
    "execution_environment": {"name"},
    "host": {"name", "inventory"},
    "inventory_source": {"name", "inventory"},
    "schedule": {"name", "unified_job_template"},
    "workflow_job_template_node": {"identifier", "workflow_job_template"},
    **dict.fromkeys(("project", "inventory", "job_template"), frozenset({"name", "organization"})),
    "workflow_job_template": {"name", "organization"},
}
SMALLEST_SITE = dict.fromkeys(("defaults", "sizes", "networks"))


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture(params=["example", "smallest", "allow-lists"])
def export(request, lab):
    if request.param == "example":
        return json.loads((EXAMPLES / "example.json").read_text())
    lists = {"proxmox": {"nodes": ["pve1", "pve2"], "storages": ["local-lvm"]}}
    lab.set_site(**SMALLEST_SITE if request.param == "smallest" else lists)
    return run_export(lab, "--organization", "Lab").json


def run_export(lab, *options):
    return lab.cli("awx", "export", "--project-url", PROJECT_URL, *options)


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_in(item)


def survey_of(export, name):
    spec = by_name(export["workflow_job_templates"], name)["related"]["survey_spec"]["spec"]
    return {question["variable"]: question for question in spec}


def test_every_reference_resolves_but_the_organization_and_the_two_credentials(export):
    assets = [item for item in objects_in(export) if "natural_key" in item]
    keys = [asset["natural_key"] for asset in assets]
    kinds = (*KEY_FIELDS, "organization", "credential")
    outside = [o for o in objects_in(export) if o.get("type") in kinds and o not in keys]

    for asset, key in zip(assets, keys, strict=True):
        assert key == {"type": key["type"]} | {f: asset[f] for f in KEY_FIELDS[key["type"]]}
        assert keys.count(key) == 1
    assert {(o["type"], o["name"]) for o in outside} == {
        ("organization", export["projects"][0]["organization"]["name"]),
        ("credential", "tenure users"),
        ("credential", "tenure scheduler"),
    }
    assert "credentials" not in export


def test_every_file_that_it_names_is_in_the_project(export):
    for template in export["job_templates"]:
        (line,) = (ROOT / template["playbook"]).read_text().splitlines()
        name = re.match(r"- import_playbook: tenure\.pve\.(\w+)", line)[1]
        assert template["name"] == f"tenure {name}"
        assert (ROOT / f"project/playbooks/{name}.yml").is_file()
    assert (ROOT / export["inventory_sources"][0]["source_path"]).is_file()


def test_every_survey_meets_awxs_rules_and_asks_only_what_playbooks_take(export):
    for workflow in export["workflow_job_templates"]:
        survey = workflow["related"]["survey_spec"]
        variables = [question["variable"] for question in survey["spec"]]
        assert workflow["survey_enabled"] is True
        assert (type(survey["name"]), type(survey["description"])) == (str, str)
        assert len(set(variables)) == len(variables) > 0
        options = ("to", "new_name", "snapshot", "discard_snapshots")
        assert set(variables) <= {*SURVEY_FIELDS, *(f"tenure_{name}" for name in options)}
        for question in survey["spec"]:
            assert (type(question["question_name"]), type(question["required"])) == (str, bool)
            if question["type"] in ("multiplechoice", "multiselect"):
                assert {type(choice) for choice in question["choices"]} == {str}
            else:
                assert question["type"] in ("text", "textarea", "integer")
                assert (type(question["min"]), type(question["max"])) == (int, int)
                assert question["required"] <= question["min"] <= question["max"]
            assert "default" not in question or accepts(question, question["default"])


def test_nothing_is_prompted_for_and_only_schedules_hold_the_schedulers_credential(export):
    scheduled = {schedule["unified_job_template"]["name"] for schedule in export["schedules"]}

    assert scheduled == {"tenure reap", "tenure reconcile"}
    assert not any(v for o in objects_in(export) for k, v in o.items() if k.startswith("ask_"))
    for template in export["job_templates"]:
        (credential,) = template["related"]["credentials"]
        for_upkeep = template["name"] in scheduled
        assert credential["name"] == ("tenure scheduler" if for_upkeep else "tenure users")
        assert template["allow_simultaneous"] != for_upkeep
    assert all(workflow["allow_simultaneous"] for workflow in export["workflow_job_templates"])


def test_surveys_offer_the_sites_catalog_within_its_limits():
    export = json.loads((EXAMPLES / "example.json").read_text())
    survey = survey_of(export, "Create a VM")

    assert {name: q["choices"] for name, q in survey.items() if "choices" in q} == {
        "base_image": ["debian-13", "rocky-10"],
        "size": ["small", "large"],
        "network": ["dev"],
        "provision": ["zabbix"],
    }
    bounds = [(survey[name]["min"], survey[name]["max"]) for name in ("cores", "memory")]
    assert bounds == [(1, 8), (512, 8192)]
    assert not any("default" in q for q in survey_of(export, "Configure a VM").values())


@pytest.mark.parametrize(
    ("keys", "added"),
    [
        ({"trash": "1d"}, {"Undelete a VM", "Destroy a VM now"}),
        ({"transfers": "accept"}, {"Offer a VM", "Accept a VM", "Decline a VM"}),
    ],
)
def test_only_a_site_with_a_trash_or_consent_gets_their_workflows(lab, keys, added):
    def workflows():
        return {w["name"]: w["description"] for w in run_export(lab).json["workflow_job_templates"]}

    plain = workflows()
    lab.set_site(**keys)
    now = workflows()

    assert now.keys() - plain.keys() == added
    assert ("cannot be undone" in now["Terminate a VM"]) == ("trash" not in keys)


def test_the_example_is_current(lab):
    site, image = EXAMPLES / "example-site.yml", "registry.example.org/tenure-ee:1"

    result = run_export(lab, "--config", site, "--image", image)

    assert (result.stdout, result.stderr) == ((EXAMPLES / "example.json").read_text(), "")


def test_it_holds_no_secret_and_awx_masks_those_in_a_jobs_environment(lab):
    url = f"postgresql://tenure:{postgres.PASSWORD}@127.0.0.1/tenure"
    lab.set_site(ledger=url, notify={"default": "json://canary@127.0.0.1"})

    result = run_export(lab)

    assert "canary" not in result.stdout
    assert lab.cluster.token_secret not in result.stdout
    assert "AWX cannot pull localhost/tenure-ee" in result.stderr
    fields = result.json["credential_types"][0]["inputs"]["fields"]
    secret = {field["id"] for field in fields if field.get("secret")}
    assert secret == {"site", "token_secret", "ledger_url", "ledger_key", "provision_secret"}


def test_a_project_url_with_a_login_is_not_exported(lab):
    result = lab.cli("awx", "export", "--project-url", "https://me:canary@git.example.org/x.git")

    assert (result.status, result.stdout) == (2, "")
    assert "canary" not in result.stderr


def test_no_stat_can_pass_for_an_answer_in_a_later_node():
    assert stats(JobResult(), check_mode=False).keys().isdisjoint(VARIABLES)


def test_an_export_of_the_workflows_only_holds_no_schedule_template_or_inventory(lab):
    whole = run_export(lab).json

    assert run_export(lab, "--workflows-only").json == {
        "workflow_job_templates": whole["workflow_job_templates"]
    }
