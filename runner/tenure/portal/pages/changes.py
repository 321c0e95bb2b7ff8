"""The forms that change a VM. Each is one row of `CHANGES`, and becomes one job."""

from dataclasses import dataclass, field
from typing import Any

from starlette.responses import Response

from tenure.api import Consent, NeedsConfirmationError, Question
from tenure.errors import InvalidError, TenureError
from tenure.model.job_request import JobRequest
from tenure.model.request import naming
from tenure.portal.pages.vms import look_up, my_vms, one_vm
from tenure.portal.passwords import password_for, seed_of
from tenure.portal.starting import digest, key_of, start_job
from tenure.portal.visit import Visit, status_of


@dataclass(frozen=True)
class Change:
    operation: str
    section: str
    """The part of the VM's page in which a refusal is shown."""
    button: str = "Go ahead"
    """On the page that asks first."""
    fields: tuple[str, ...] = ()
    """The form's fields that are fields of the VM."""
    options: tuple[str, ...] = ()
    """The form's fields that are options of the job."""
    fixed: dict[str, Any] = field(default_factory=dict)
    destroys: bool = False
    """If so, the VM's name must be typed."""
    asks_anyway: bool = False
    """The client does not ask, but one stray click is too little for it."""
    sets_password: bool = False

    def send(self, visit: Visit) -> Response:
        name, from_list = visit.request.path_params["name"], "from_list" in visit.form
        try:
            request = self._request(visit, name)
            try:
                self._check_page(visit, request)
            except TenureError:
                # The first click of a double click may be what has changed the VM.
                if not visit.portal.jobs.has_started(key_of(visit)):
                    raise
            return start_job(
                visit,
                request,
                Consent(ask=lambda question: self._is_confirmed(visit, request, question)),
                back_to="/" if from_list or self.operation == "transfer" else f"/vms/{name}",
                password_seed=seed_of(visit) if self.sets_password else None,
            )
        except NeedsConfirmationError as needed:
            return self._ask(visit, needed.question)
        except TenureError as error:
            if status_of(error) == 404 or error.code == "page_outdated":
                raise
            return my_vms(visit, error) if from_list else one_vm(visit, error, self.section)

    def _check_page(self, visit: Visit, request: JobRequest) -> None:
        """A page can stay open for hours, and both a name and a VMID can be used again."""
        if "identity" in visit.form and visit.form["identity"] != look_up(visit).identity:
            raise InvalidError(
                "page_outdated",
                "Since that page was loaded, the VM was deleted, brought back, "
                "replaced or transferred. Nothing was changed.",
                "Run `tenure list` to see the current state.",
            )
        if self.asks_anyway:
            question = Question(visit.client.preview(request).result, False, {})
            self._is_confirmed(visit, request, question)

    def _request(self, visit: Visit, name: str) -> JobRequest:
        """With the VMID too, an old tab cannot reach a newer VM that has the same name."""
        form = visit.form
        vm = {key: form[key] for key in ("vmid", *self.fields) if key in form} | naming(name)
        if self.sets_password and (seed := seed_of(visit)):
            vm["password"] = password_for(visit, name, seed)
        options = {key: form[key] for key in self.options if key in form}
        return JobRequest.of(self.operation, [vm], **options, **self.fixed)

    def _is_confirmed(self, visit: Visit, request: JobRequest, question: Question) -> bool:
        """Only the very plan that the page showed counts. The job then does no more than it."""
        typed = visit.form.get("typed_name", "").lower()
        is_named = not self.destroys or typed == question.expected.vms[0].name
        if visit.form.get("plan") == _plan_of(visit, question) and is_named:
            return True
        raise NeedsConfirmationError(request, question)

    def _ask(self, visit: Visit, question: Question) -> Response:
        vm, plan, problem = question.expected.vms[0], _plan_of(visit, question), None
        if visit.form.get("plan") == plan:
            problem = InvalidError("bad_value", f"That is not its name. Type {vm.name}.")
        elif "plan" in visit.form:
            problem = InvalidError(
                "plan_changed",
                f"{vm.name} has changed. Check the details again before you confirm.",
            )
        kept = {key: value for key, value in visit.form.items() if key not in _ASKED_AGAIN}
        return visit.page(
            "confirm.html",
            400 if problem else 200,
            problem=problem,
            change=self,
            vm=vm,
            kept=kept | {"plan": plan},
        )


def _plan_of(visit: Visit, question: Question) -> str:
    """With the revision, a yes holds once, and on any portal only for the VM as it was."""
    glance = look_up(visit)
    return digest([question.plan, glance.id, glance.revision])


_ASKED_AGAIN = ("plan", "typed_name")

CHANGES = {
    "start": Change("start", "power"),
    "stop": Change("stop", "power"),
    "force-stop": Change("stop", "power", fixed={"force": True}),
    "reboot": Change("reboot", "power", "Restart"),
    "settle": Change("reconcile", "power", fixed={"keep_vms": True}),
    "share": Change("share", "share", options=("with_user",)),
    "unshare": Change("unshare", "share", options=("with_user",)),
    "sync-keys": Change("sync_keys", "sync-keys", "Update keys"),
    "resize": Change("configure", "resize", "Resize", fields=("cores", "memory", "disk")),
    "password": Change("configure", "sync-keys", "Set a new password", sets_password=True),
    "renew": Change("renew", "renew", fields=("lease",)),
    "snapshot": Change("snapshot", "snapshots", options=("snapshot",)),
    "rollback": Change("rollback", "snapshots", "Roll back", options=("snapshot",), destroys=True),
    "delete-snapshot": Change(
        "snapshot_delete",
        "snapshots",
        "Remove the snapshot",
        options=("snapshot",),
        asks_anyway=True,
    ),
    "transfer": Change("transfer", "transfer", "Give away", options=("to",), asks_anyway=True),
    "accept": Change("transfer", "transfer", fixed={"accept": True}),
    "decline": Change("transfer", "transfer", fixed={"decline": True}),
    "rebuild": Change(
        "rebuild",
        "rebuild",
        "Rebuild",
        fields=("image",),
        options=("discard_snapshots",),
        destroys=True,
    ),
    "delete": Change("delete", "delete", "Delete", options=("now",), destroys=True),
    "undelete": Change("undelete", "undelete", options=("new_name",)),
}
