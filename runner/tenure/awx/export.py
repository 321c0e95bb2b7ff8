"""Everything that AWX needs, as `awx import` reads it.

A reference to another object is that object's whole natural key. The two credentials are only
referred to, because importing a credential again would blank its secrets.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from tenure.awx import credential, surveys
from tenure.errors import InvalidError
from tenure.model.site import Site

Asset = dict[str, Any]

PROJECT_FOLDER = "jobs/awx"
_WORKFLOW_LIST = "workflow_job_templates"


class Workflow(NamedTuple):
    name: str
    playbook: str
    description: str
    questions: Callable[[Site], list[surveys.Question]]
    needs: Literal["trash", "transfers"] | None = None
    """The key that a site must set in order to get it."""


_WORKFLOWS = (
    Workflow("Create a VM", "create", "Create a VM and start it.", surveys.for_create),
    Workflow(
        "Configure a VM",
        "configure",
        "Change a VM, and restart it if the change needs that.",
        surveys.for_configure,
    ),
    Workflow("Start a VM", "start", "Start one of your VMs.", surveys.which_vm),
    Workflow("Stop a VM", "stop", "Shut down one of your VMs.", surveys.which_vm),
    Workflow(
        "Terminate a VM",
        "delete",
        "Destroy a VM with its disks. This cannot be undone.",
        surveys.which_vm,
    ),
    Workflow(
        "Rebuild a VM",
        "rebuild",
        "Give a VM a fresh boot disk. Everything on the old one is lost.",
        surveys.for_rebuild,
    ),
    Workflow("Take a snapshot", "snapshot", "Save a VM's current state.", surveys.for_snapshot),
    Workflow(
        "Roll back to a snapshot",
        "rollback",
        "Return a VM to a snapshot. Everything that was written after it is lost.",
        surveys.for_snapshot,
    ),
    Workflow(
        "Delete a snapshot",
        "snapshot_delete",
        "Delete a snapshot. The VM stays as it is.",
        surveys.for_snapshot,
    ),
    Workflow("Renew a VM", "renew", "Give a VM a new end date.", surveys.for_renew),
    Workflow("List my VMs", "list", "Show your VMs and your teams'.", surveys.for_list),
    Workflow(
        "Undelete a VM",
        "undelete",
        "Bring a VM back from the trash, stopped.",
        surveys.for_undelete,
        "trash",
    ),
    Workflow(
        "Destroy a VM now",
        "delete_now",
        "Destroy a VM with its disks, even if it is in the trash. This cannot be undone.",
        surveys.which_vm,
        "trash",
    ),
    Workflow(
        "Offer a VM", "transfer", "Offer a VM to someone else.", surveys.for_offer, "transfers"
    ),
    Workflow(
        "Accept a VM", "accept", "Take a VM that is offered to you.", surveys.which_vm, "transfers"
    ),
    Workflow(
        "Decline a VM",
        "decline",
        "Refuse an offer, or withdraw your own.",
        surveys.which_vm,
        "transfers",
    ),
)
_SNAPSHOT_PLAYBOOKS = {"create": "snapshot", "rollback": "rollback", "delete": "snapshot_delete"}
# Each has a template of its own, so that a failing reconcile does not hold up the reaper.
_MINUTE_OF_UPKEEP = {"reconcile": 0, "reap": 10}

# A prompt would let a user swap the credential, the image or the playbook's branch. They are
# spelt out so that an import also closes any that was opened since.
_WORKFLOW_PROMPTS = ("variables", "inventory", "scm_branch", "limit", "labels", "tags", "skip_tags")
_JOB_PROMPTS = (
    *_WORKFLOW_PROMPTS,
    *("credential", "execution_environment", "instance_groups", "job_type", "verbosity"),
    *("diff_mode", "forks", "job_slice_count", "timeout"),
)


def _workflows_of(site: Site) -> list[Workflow]:
    into_trash = (
        "Stop a VM and move it to the trash, from which it can be brought back for a while."
    )
    return [
        w._replace(description=into_trash) if site.trash and w.playbook == "delete" else w
        for w in _WORKFLOWS
        if w.needs is None or getattr(site, w.needs)
    ]


def word_remedy(words: Sequence[str]) -> str | None:
    """The workflow that does what a command does. Most options have none."""
    command, *vms = words
    if command == "delete" and "--now" in vms:
        command, vms = "delete_now", [word for word in vms if word not in ("--now", "VMID")]
    if command == "snapshot":
        command, vms = _SNAPSHOT_PLAYBOOKS.get("".join(vms[:1]), ""), vms[1:2]
    vms = [word for word in vms if word != "--discard-snapshots"]  # Its survey asks for that.
    name = next((workflow.name for workflow in _WORKFLOWS if workflow.playbook == command), None)
    if name is None or any(word.startswith("-") for word in vms):
        return None
    return f'the workflow "{name}"' + (f" for {', '.join(vms)}" if vms else "")


@dataclass(frozen=True)
class Destination:
    project_url: str
    branch: str
    image: str
    organization: str

    def __post_init__(self) -> None:
        if not all(text.strip() for text in (self.project_url, self.image, self.organization)):
            raise InvalidError(
                "bad_value",
                "The project's URL, the image or the organization is empty.",
                "Give a value for each of them.",
            )
        try:
            url = urlsplit(self.project_url)
        except ValueError:
            raise InvalidError(
                "bad_value",
                "The project's URL is not a valid URL.",
                "Write it like https://git.example.org/tenure.git.",
            ) from None
        if url.password or (url.username and url.scheme in ("http", "https")):
            raise InvalidError(
                "bad_value",
                "The project's URL contains a user name or a password, "
                "which everyone in AWX could read.",
                "Leave it out, and give the project a source control credential in AWX.",
            )


def export_for(
    site: Site, destination: Destination, *, workflows_only: bool = False
) -> dict[str, list[Asset]]:
    """An import resets each field that it omits, so only an omitted object is left alone."""
    assets = _Export(site, destination).assets()
    return {_WORKFLOW_LIST: assets[_WORKFLOW_LIST]} if workflows_only else assets


class _Export:
    def __init__(self, site: Site, destination: Destination) -> None:
        self._site = site
        self._organization = {"name": destination.organization, "type": "organization"}
        self._credential_type = _asset(
            "credential_type",
            {"name": "tenure", "kind": "cloud"},
            description="The site file, the secrets and the ledger of tenure.",
            inputs=credential.INPUTS,
            injectors=credential.INJECTORS,
        )
        self._environment = _asset(
            "execution_environment", {"name": "tenure"}, image=destination.image, pull="always"
        )
        self._project = self._owned(
            "project",
            "tenure",
            scm_type="git",
            scm_url=destination.project_url,
            scm_branch=destination.branch,
            allow_override=False,
        )
        self._localhost = self._owned(
            "inventory", "tenure localhost", description="Where tenure's own playbooks run."
        )

    def assets(self) -> dict[str, list[Asset]]:
        guests = self._owned("inventory", "tenure VMs", description="Every guest of the cluster.")
        workflows = _workflows_of(self._site)
        templates = [self._template(w.playbook, "users", side_by_side=True) for w in workflows]
        upkeep = [self._template(p, "scheduler", side_by_side=False) for p in _MINUTE_OF_UPKEEP]
        host = _asset(
            "host",
            {"name": "localhost", "inventory": _key(self._localhost)},
            variables="ansible_connection: local",
        )
        return {
            "credential_types": [self._credential_type],
            "execution_environments": [self._environment],
            "projects": [self._project],
            "inventory": [self._localhost | {"related": {"hosts": [host]}}, guests],
            "inventory_sources": [self._source(guests)],
            "job_templates": [*templates, *upkeep],
            _WORKFLOW_LIST: list(map(self._workflow, workflows, templates)),
            "schedules": list(map(_hourly, upkeep, _MINUTE_OF_UPKEEP.values())),
        }

    def _source(self, inventory: Asset) -> Asset:
        return _asset(
            "inventory_source",
            {"name": "tenure", "inventory": _key(inventory)},
            source="scm",
            source_project=_key(self._project),
            source_path=f"{PROJECT_FOLDER}/vms.tenure.yml",
            credential=self._credential("scheduler"),
            execution_environment=_key(self._environment),
            overwrite=True,
            overwrite_vars=True,
            update_on_launch=True,
            update_cache_timeout=60,
        )

    def _template(self, playbook: str, credential_of: str, *, side_by_side: bool) -> Asset:
        return self._owned(
            "job_template",
            f"tenure {playbook}",
            description=f"Runs tenure.pve.{playbook}. Do not give anyone the Execute role on it.",
            job_type="run",
            project=_key(self._project),
            playbook=f"{PROJECT_FOLDER}/{playbook}.yml",
            inventory=_key(self._localhost),
            execution_environment=_key(self._environment),
            allow_simultaneous=side_by_side,
            **_closed(_JOB_PROMPTS),
            related={"credentials": [self._credential(credential_of)]},
        )

    def _workflow(self, workflow: Workflow, template: Asset) -> Asset:
        asset = self._owned(
            "workflow_job_template",
            workflow.name,
            description=workflow.description,
            survey_enabled=True,
            allow_simultaneous=True,
            **_closed(_WORKFLOW_PROMPTS),
        )
        node = _asset(
            "workflow_job_template_node",
            {"identifier": workflow.playbook, "workflow_job_template": _key(asset)},
            unified_job_template=_key(template),
        )
        survey = {
            "name": workflow.name,
            "description": workflow.description,
            "spec": workflow.questions(self._site),
        }
        return asset | {"related": {"workflow_nodes": [node], "survey_spec": survey}}

    def _credential(self, of: str) -> Asset:
        return {
            "name": f"tenure {of}",
            "organization": self._organization,
            "credential_type": _key(self._credential_type),
            "type": "credential",
        }

    def _owned(self, kind: str, name: str, **fields: Any) -> Asset:
        return _asset(kind, {"name": name, "organization": self._organization}, **fields)


def _hourly(template: Asset, minute: int) -> Asset:
    return _asset(
        "schedule",
        {"name": f"{template['name']} hourly", "unified_job_template": _key(template)},
        rrule=f"DTSTART:20260101T00{minute:02}00Z RRULE:FREQ=HOURLY;INTERVAL=1",
        enabled=True,
    )


def _asset(kind: str, key: Asset, **fields: Any) -> Asset:
    return {**key, **fields, "natural_key": key | {"type": kind}}


def _key(asset: Asset) -> Any:
    return asset["natural_key"]


def _closed(prompts: tuple[str, ...]) -> dict[str, bool]:
    return {f"ask_{prompt}_on_launch": False for prompt in prompts}
