"""What AWX does between a survey and ansible-runner, driven by tenure's own export."""

import copy
import itertools
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import yaml
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tenure.worker.task import Task
from tests.support import postgres
from tests.support.account import ROOT
from tests.support.lab import run_task

RUNNER = Path(sys.executable).with_name("ansible-runner")
PROJECT_URL = "https://git.example.org/tenure.git"
AS_ROOT = ("--user=root",)
# Kubernetes does not add the uid to /etc/passwd, as podman would.
AS_ANY_UID = ("--user=54321:0", "--passwd=false")


def by_name(assets, name):
    (asset,) = (asset for asset in assets if asset["name"] == name)
    return asset


def launch_record(number, user, how="workflow", parent="manual"):
    """The variables that AWX sets for a job. A job with no creator has no user."""
    record = {"job_id": number, "job_launch_type": how, "execution_node": "awx-1"}
    record |= {
        "inventory_id": 2,
        "inventory_name": "tenure localhost",
        "project_revision": "0" * 40,
    }
    record |= {"project_scm_branch": "", "job_template_id": 3, "job_template_name": "tenure"}
    if user:
        record |= {"user_name": user, "user_id": 5, "user_email": f"{user}@example.org"}
    if how == "workflow":
        record |= {"workflow_job_id": 1, "workflow_job_launch_type": parent}
    return {f"tower_{name}": value for name, value in record.items()}


def accepts(question, answer):
    """AWX's rule for one answer."""
    if question["type"] == "multiplechoice":
        return answer in question["choices"]
    if question["type"] == "multiselect":
        return isinstance(answer, list) and set(answer) <= set(question["choices"])
    if type(answer) is not (int if question["type"] == "integer" else str):
        return False
    size = answer if question["type"] == "integer" else len(answer)
    return question["min"] <= size <= question["max"]


@dataclass
class Job:
    number: int
    succeeded: bool
    output: str
    stats: dict


class Awx:
    def __init__(self, lab):
        self.lab = lab
        self.export = lab.cli("awx", "export", "--project-url", PROJECT_URL).json
        self.typed_in = {}
        """Fields of the credential that a test fills in itself."""
        self._numbers = itertools.count(41)

    def inputs(self, identity):
        """The credential, as the docs have an admin fill it in."""
        lab, site = self.lab, copy.deepcopy(self.lab.site)
        for key in ("url", "token_id", "token_secret_file", "ca_file"):
            del site["proxmox"][key]
        site.pop("ledger_password_file", None)
        people = site.pop("people", None)
        site.get("provision", {}).pop("secret_file", None)
        return {
            "identity": identity,
            "ledger_url": site.pop("ledger", "").replace("@", f":{postgres.PASSWORD}@"),
            "site": yaml.safe_dump(site, sort_keys=False),
            "people": (lab.folder / people).read_text() if people else "",
            "api_url": lab.cluster.url,
            "token_id": lab.cluster.token_id,
            "token_secret": lab.cluster.token_secret,
            "ca": lab.cluster.ca_file.read_text(),
            "provision_secret": lab.file.provision_secret() or "",
            **dict.fromkeys(("ledger_ca", "ledger_cert", "ledger_key"), ""),
            **self.typed_in,
        }

    def inject(self, identity, folder, seen_as):
        """Render the exported injectors. Write their files, and return their environment."""
        (kind,) = self.export["credential_types"]
        inputs, files = self.inputs(identity), SimpleNamespace()
        assert inputs.keys() == {field["id"] for field in kind["inputs"]["fields"]}

        def render(template):
            jinja = ImmutableSandboxedEnvironment().from_string(template)
            return jinja.render(**inputs, tower=SimpleNamespace(filename=files))

        (folder / "env").mkdir(parents=True)
        for label, template in kind["injectors"]["file"].items():
            (folder / "env" / label).touch(mode=0o600)
            (folder / "env" / label).write_text(render(template))
            setattr(files, label.removeprefix("template."), f"{seen_as}/env/{label}")
        return {name: render(template) for name, template in kind["injectors"]["env"].items()}

    def call(self, operation, sent, *, identity="awx", environment=None, **launch):
        """Run a job's action in this process, with no Ansible. `sent` is all that a user sent."""
        number, folder = self._new_job()
        variables = sent | launch_record(number, **launch)
        injected = self.inject(identity, folder, folder) | {"JOB_ID": str(number)}
        injected |= environment or {}
        arguments = {"operation": operation}
        return run_task(Task(arguments, variables, variables, injected, False, lambda _: None))

    def launch(self, image, name, user, answers, *, uid=AS_ROOT, smuggled=None, **launch):
        """Launch a workflow. `smuggled` stands for the ways round a survey, such as a bulk job."""
        workflow = by_name(self.export["workflow_job_templates"], name)
        survey = {q["variable"]: q for q in workflow["related"]["survey_spec"]["spec"]}
        answers = {v: q["default"] for v, q in survey.items() if "default" in q} | answers
        assert all(accepts(survey[variable], answer) for variable, answer in answers.items())
        assert all(variable in answers for variable, q in survey.items() if q["required"])
        (node,) = workflow["related"]["workflow_nodes"]
        template = node["unified_job_template"]["name"]
        sent = answers | (smuggled or {})
        return self.run_template(image, template, sent, uid, user=user, **launch)

    def run_template(self, image, name, sent, uid, **launch):
        template = by_name(self.export["job_templates"], name)
        number, folder = self._new_job()
        (credential,) = template["related"]["credentials"]
        self._prepare(folder, credential, JOB_ID=str(number), AWX_PRIVATE_DATA_DIR=str(folder))
        variables = sent | launch_record(number, **launch)
        (folder / "env/extravars").write_text(yaml.dump(variables, Dumper=_UnsafeDumper))
        inventory = by_name(self.export["inventory"], template["inventory"]["name"])
        hosts = {h["name"]: yaml.safe_load(h["variables"]) for h in inventory["related"]["hosts"]}
        (folder / "inventory").mkdir()
        (folder / "inventory/hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
        container = " ".join(("podman run --rm -i --network=host", *uid, image))
        stages = (
            f"{RUNNER} transmit . -p {template['playbook']} --ident {number}",
            f"{container} ansible-runner worker --private-data-dir=/runner",
            f"{RUNNER} process ../out{number} --ident {number}",
        )
        done = subprocess.run(" | ".join(stages), shell=True, cwd=folder, **_CAPTURED)
        artifacts = folder.with_name(f"out{number}") / "artifacts" / str(number)
        events = [json.loads(path.read_text()) for path in artifacts.glob("job_events/*.json")]
        recaps = [e["event_data"] for e in events if e["event"] == "playbook_on_stats"]
        assert recaps, done.stdout + done.stderr
        for secret in (self.lab.cluster.token_secret, postgres.PASSWORD):
            assert secret not in json.dumps(events)
        output = "\n".join(e["stdout"] for e in sorted(events, key=lambda e: e["counter"]))
        succeeded = (artifacts / "status").read_text() == "successful"
        return Job(number, succeeded, output.replace("\r\n", "\n"), recaps[0]["artifact_data"])

    def sync_inventory(self, image):
        (source,) = self.export["inventory_sources"]
        _, folder = self._new_job()
        environment = self._prepare(folder, source["credential"], INVENTORY_UPDATE_ID="1")
        command = ["podman", "run", "--rm", "--network=host", *AS_ROOT, f"-v{folder}:/runner"]
        command += [f"--env={name}={value}" for name, value in environment.items()]
        command += [image, "ansible-inventory", "--list", "--export"]
        done = subprocess.run([*command, f"-i/runner/project/{source['source_path']}"], **_CAPTURED)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def _prepare(self, folder, credential, **more):
        identity = {"tenure users": "awx", "tenure scheduler": "scheduler"}[credential["name"]]
        environment = self.inject(identity, folder, "/runner") | more
        environment["ANSIBLE_INVENTORY_UNPARSED_FAILED"] = "True"
        (folder / "env/envvars").write_text(json.dumps(environment))
        shutil.copytree(ROOT / "jobs/awx", folder / "project/jobs/awx")
        if (own := self.lab.folder / "project").exists():
            shutil.copytree(own, folder / "project", dirs_exist_ok=True)
        return environment

    def _new_job(self):
        number = next(self._numbers)
        return number, self.lab.folder / f"job{number}"


_CAPTURED = {"capture_output": True, "text": True, "timeout": 300, "stdin": subprocess.DEVNULL}


class _UnsafeDumper(yaml.SafeDumper):
    """AWX tags every string."""


_UnsafeDumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("!unsafe", text))
