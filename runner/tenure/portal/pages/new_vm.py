"""The form for a new VM."""

import re
import secrets
from typing import Any

from starlette.responses import Response

from tenure.api import Catalog, Consent
from tenure.api.catalog import SizeChoice
from tenure.errors import InvalidError, TenureError
from tenure.model.job_request import JobRequest
from tenure.portal.leases import lease_choices
from tenure.portal.passwords import password_for, seed_of
from tenure.portal.starting import key_of, start_job
from tenure.portal.visit import Visit, status_of

_FOLDED = ("cores", "memory", "disk", "network", "team", "user", "tags", "notes")
_FIELDS = ("name", "image", "size", "lease", "owner", *_FOLDED)
_FIELD_OF_CODE = {
    "name_taken": "name",
    "over_quota": "size",
    "over_limit": "size",
    "lease_too_long": "lease",
    "network_not_allowed": "network",
    "reserved_notes": "notes",
    "unknown_user": "owner",
}


def show_form(visit: Visit, problem: TenureError | None = None) -> Response:
    client, me = visit.client, visit.me
    catalog, quotas = client.catalog(), client.quotas()
    form = visit.form or _defaults(visit, catalog)
    field = _field_of(problem, form) if problem else None
    if (field == "size" and not catalog.sizes) or (field == "owner" and not _makes_for(visit)):
        field = None
    return visit.page(
        "new_vm.html",
        status_of(problem) if problem else 200,
        problem=problem,
        section=field,
        form=form,
        unfolded=field in _FOLDED or any(map(form.get, _FOLDED)),
        catalog=catalog,
        leases=lease_choices(me, visit.portal.clock.now()),
        owners=_owners(visit),
        networks={"" if one.default else one.name: one.name for one in catalog.networks},
        teams={"": "The site's default"} | {team: team for team in me.teams},
        quota=quotas[0],
        asked={size.name: _asked(size) for size in catalog.sizes},
    )


def create(visit: Visit) -> Response:
    seed = seed_of(visit) if visit.form.get("access") == "password" else None
    try:
        request = JobRequest.of("create", _requests(visit, seed))
        if not visit.portal.jobs.has_started(key_of(visit)):
            _check_names_are_new(visit, request)
        return start_job(visit, request, Consent(), password_seed=seed)
    except TenureError as error:
        return show_form(visit, error)


def _requests(visit: Visit, seed: str | None) -> list[dict[str, Any]]:
    """One VM, or for the owner `@team` one for each member."""
    form = visit.form
    fields: dict[str, Any] = {field: form[field] for field in _FIELDS if field in form}
    if form.get("access") == "key":
        fields["ssh_keys"] = form.get("ssh_keys", "")
    name, owner = form.get("name", "").lower(), form.get("owner", "")
    vms = [fields]
    if name and owner.startswith("@") and (members := visit.me.managed.get(owner[1:])):
        vms = [
            fields | {"owner": user, "name": f"{name}-{re.sub('[^a-z0-9]+', '-', user.lower())}"}
            for user in members
        ]
    if seed and name:
        return [vm | {"password": password_for(visit, vm["name"].lower(), seed)} for vm in vms]
    return vms


def _check_names_are_new(visit: Visit, request: JobRequest) -> None:
    """To the client, a repeated create is no error. Here it would show a password that is unset."""
    taken = set(visit.client.vm_names()).intersection(request.labels)
    # The same form may have been sent a second time while the names were being read.
    if taken and not visit.portal.jobs.has_started(key_of(visit)):
        hint = f"Choose another name, or see `tenure show {min(taken)}`."
        raise InvalidError("name_taken", f"There is already a VM called {min(taken)}.", hint)


def _defaults(visit: Visit, catalog: Catalog) -> dict[str, str]:
    stem = re.sub("[^a-z0-9]+", "-", visit.me.user.lower().partition("@")[0])[:30].strip("-")
    form = {
        "name": f"{stem or 'vm'}-{secrets.token_hex(2)}",
        "access": "own" if visit.me.has_keys else "password",
    }
    for field, choices in (("image", catalog.images), ("size", catalog.sizes)):
        if choices:
            form[field] = next((one for one in choices if one.default), choices[0]).name
    return form


def _owners(visit: Visit) -> dict[str, str]:
    """A manager's choices."""
    managed = visit.me.managed
    members = sorted({user for users in managed.values() for user in users} - {visit.me.user})
    whole_teams = {f"@{team}": f"One for each member of {team}" for team in managed}
    return {"": "Me"} | whole_teams | {user: user for user in members}


def _makes_for(visit: Visit) -> bool:
    return visit.me.is_admin or bool(visit.me.managed)


def _asked(size: SizeChoice) -> dict[str, float]:
    """By the keys of a quota. What a size leaves to the image is not known yet."""
    amounts = {"cores": size.cores, "memory_mib": size.memory_mib, "disk_gib": size.disk_gib}
    return {"vms": 1} | {key: amount for key, amount in amounts.items() if amount}


def _field_of(error: TenureError, form: dict[str, str]) -> str | None:
    """A bad value's message starts with its field."""
    if error.code == "not_in_team":
        return "team" if "team" in form else "owner"
    first_word = re.split(r"[ :.]", error.message)[0]
    return _FIELD_OF_CODE.get(error.code) or (
        first_word if first_word in (*_FIELDS, "ssh_keys") else None
    )
