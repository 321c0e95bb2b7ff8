"""Plans `adopt` and `release`. Neither touches the guest."""

import secrets
from collections import Counter
from dataclasses import replace

from tenure.errors import InvalidError, RefusedError
from tenure.ledger import key_values
from tenure.lifecycle.guest_match import UNKNOWN_MARKER, LostError, TemplateError, updated_from
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import BusyError, Planning, in_trash
from tenure.model.actions import Action
from tenure.model.cluster import ProxmoxAccess
from tenure.model.names import check_vm_name
from tenure.model.owners import check_owner
from tenure.model.request import VmRequest
from tenure.model.vm import State, Vm
from tenure.policy import lease
from tenure.proxmox.guest import Guest
from tenure.proxmox.privileges import (
    line_to_manage,
    line_to_pool,
    links_of,
    missing_grants,
    storages_of,
)

_NEEDED_ON_A_GUEST = ("VM.Allocate", "VM.PowerMgmt", "VM.Config.CPU", "VM.Config.Options")


def release(planning: Planning) -> list[VmPlan]:
    """Also the way out for a VM that can never be settled."""
    vms = [vm for _, vm in planning.named(or_trashed=True)]
    for vm in vms:
        if vm.state is State.TRASHED and not _is_template(planning, vm):
            raise in_trash(vm)
    if claimed := [vm for vm in vms if vm.id in planning.claims]:
        raise BusyError(claimed)
    # The address stays out of use even if the token can no longer see the guest.
    outside = planning.db.key_values.get(key_values.OUTSIDE_ADDRESSES) or {}
    planning.facts[key_values.OUTSIDE_ADDRESSES] = outside | {
        str(vm.vmid): sorted(vm.addresses) for vm in vms
    }
    if moving := [vm for vm in vms if vm.rekeys_at_boot or vm.held_ip]:
        earlier = planning.db.key_values.get(key_values.ADDRESSES_UNTIL_STOP) or {}
        planning.facts[key_values.ADDRESSES_UNTIL_STOP] = earlier | {
            str(vm.vmid): sorted(vm.addresses) for vm in moving
        }
    return [
        VmPlan(
            Action.RELEASE,
            vm,
            vm.replace(
                state=State.RELEASED, pending=None, held_ip=None, batch=None, batch_owner=None
            ),
            changes={"owner": (vm.owner, None)},
        )
        for vm in vms
    ]


def adopt(planning: Planning) -> list[VmPlan]:
    listed = planning.cluster.listing().guests
    refs = [
        listed[request.vmid].ref for request in planning.job_request.vms if request.vmid in listed
    ]
    planning.cluster.prefetch(planning.cluster.guest, refs)
    planning.cluster.prefetch(planning.cluster.is_running, refs)
    planning.cluster.prefetch(planning.cluster.privileges, (f"/vms/{ref.vmid}" for ref in refs))
    plans: dict[int, VmPlan] = {}
    for request in planning.job_request.vms:
        if request.vmid is None or request.vmid not in listed:
            raise InvalidError(
                "no_such_guest",
                f"The token sees no guest with VMID {request.label}.",
                "Check the VMID, and that the token has VM.Audit on /vms.",
            )
        if request.vmid in plans:
            raise InvalidError("bad_value", f"VMID {request.vmid} is named twice.", "Name it once.")
        guest = planning.cluster.guest(listed[request.vmid].ref)
        if listed[request.vmid].template or guest.flag("template"):
            raise RefusedError("template", f"{request.vmid} is a template.", "Leave it out.")
        plans[request.vmid] = _adoption(
            planning, request, guest, {p.after.name for p in plans.values()}
        )
    for vm_id, count in Counter(plan.after.id for plan in plans.values()).items():
        if count > 1:
            lost = planning.db.vms.get(vm_id)
            raise RefusedError(
                "name_taken",
                f"Two of these guests could be the lost VM {lost.name}.",
                "Adopt the real one first.",
            )
    adopted = (vmid for vmid, plan in plans.items() if plan.action is Action.ADOPT)
    privileges = planning.cluster.privileges
    if closed := [v for v in adopted if not privileges(f"/vms/{v}").issuperset(_NEEDED_ON_A_GUEST)]:
        last = plans[closed[-1]]
        warning = _how_to_manage(planning.site.proxmox, closed)
        plans[closed[-1]] = replace(last, warnings=(warning, *last.warnings))
    return list(plans.values())


def _how_to_manage(access: ProxmoxAccess, vmids: list[int]) -> str:
    """One line for all guests, to be pasted once."""
    if access.pool:
        line = line_to_pool(access.pool, vmids)
    else:  # An ACL has one path.
        line = " && ".join(line_to_manage(access, vmid) for vmid in vmids)
    which = "it" if len(vmids) == 1 else f"{len(vmids)} of these guests"
    return f"The token cannot manage {which} yet. On a node, run:\n  {line}"


def _adoption(planning: Planning, request: VmRequest, guest: Guest, names: set[str]) -> VmPlan:
    vmid, name = guest.ref.vmid, _name(request, guest)
    if request.owner is None:
        hint = "Give one with --owner, or in its row of the table."
        raise InvalidError("bad_value", f"Guest {vmid} needs an owner.", hint)
    check_owner(planning.site, request.owner)
    if team := request.team_or(None):
        planning.permissions.check_team(team, request.owner)
    power = "running" if planning.cluster.is_running(guest.ref) else "stopped"
    holder, namesake = planning.db.vms.live(vmid), planning.db.vms.live(name)
    planning.require_idle(vm for vm in (holder, namesake) if vm)
    if holder and not _is_lost(planning, holder):
        if holder.trashed:
            raise in_trash(holder)
        if holder.owner == request.owner:
            kept = "It is already in the ledger, and keeps its team and its lease."
            return unchanged(holder, power, *([kept] if request.team or request.lease else []))
        raise RefusedError(
            "vmid_taken", f"{holder.name} belongs to {holder.owner}.", "Use `tenure transfer`."
        )
    # A lost row is rebound by its VMID, or by its name if the guest was restored under another.
    lost = holder or (namesake if namesake and _is_lost(planning, namesake) else None)
    if name in names or (namesake and (lost is None or namesake.id != lost.id)):
        raise RefusedError(
            "name_taken",
            f"Guest {vmid} is called {name}, and the ledger has a VM of that name.",
            "Adopt it under another name with --name.",
        )
    blank = Vm(secrets.token_hex(16), name, vmid, "qemu", "", "", State.ACTIVE, planning.now)
    # Another guest must not inherit a batch, which would destroy it, or a team, which could.
    is_the_same = lost is not None and lost.fingerprint == guest.fingerprint
    base = lost if lost and is_the_same and lost.owner == request.owner else blank
    after = updated_from(planning.site, base, guest).replace(
        id=lost.id if lost else blank.id,
        revision=lost.revision if lost else 0,
        name=name,
        vmid=vmid,
        kind=guest.ref.kind,
        state=State.ACTIVE,
        owner=request.owner,
        team=request.team_or(base.team),
        fingerprint=_fingerprint(guest),
        expires=None,
        warned=None,
        reaped=None,
        delete_after=None,
        trashed=None,
        offered_to=None,
        offered_by=None,
    )
    if request.lease:
        end = lease.grant(planning.permissions, after, request.lease, planning.now)
        after = after.replace(expires=end)
    warnings = _missing_grants(planning, guest)
    if planning.db.vms.is_foreign(guest.notes.marker) and not is_the_same:
        foreign = (
            f"It has {UNKNOWN_MARKER} "
            "If another ledger does, release it there, or both ledgers will manage it."
        )
        warnings = (foreign, *warnings)
    if guest.uses_all_cores:
        node = planning.cluster.listing().nodes.get(guest.ref.node)
        after = after.replace(cores=(node and node.cpus) or after.cores)
        warnings += (
            f"It has no limit on cores, so it counts as {after.cores}. "
            f"Set one with `tenure configure {name} --cores N`.",
        )
    if lost:
        after = after.replace(key_epoch=lost.key_epoch).with_new_host_keys()
    if lost and not is_the_same:
        warnings += (
            f"It replaces the lost VM {lost.name}, but does not get that VM's team or batch.",
        )
    site, owner = planning.site, request.owner
    if (site.users or site.people) and planning.is_stranger(owner):
        warnings += (
            f"Its owner, {owner}, is not in the site file and had no VM before. "
            "Check the spelling.",
        )
    changes: dict[str, tuple[str | None, str | None]] = {
        "owner": (lost.owner if lost else None, owner)
    }
    changes |= lease.end_change(lost or blank, after)
    return VmPlan(Action.ADOPT, lost, after, power, changes, warnings=warnings)


def _is_lost(planning: Planning, vm: Vm) -> bool:
    if vm.state is State.LOST:
        return True
    return isinstance(planning.on_guest(Action.ADOPT, vm, lambda _: unchanged(vm)).error, LostError)


def _is_template(planning: Planning, vm: Vm) -> bool:
    try:
        planning.on_guest(Action.RELEASE, vm, lambda _: unchanged(vm))
    except TemplateError:
        return True
    return False


def _name(request: VmRequest, guest: Guest) -> str:
    try:
        return request.name or check_vm_name(guest.name)
    except ValueError as error:
        raise InvalidError(
            "bad_value",
            f"Guest {guest.ref.vmid}: {error}.",
            "Adopt it under another name with --name.",
        ) from None


def _fingerprint(guest: Guest) -> str:
    if guest.fingerprint:
        return guest.fingerprint
    vmid = guest.ref.vmid
    fix = (
        "Give it a NIC."
        if guest.is_container
        else f"Run `qm set {vmid} --smbios1 uuid=$(uuidgen)`."
    )
    raise RefusedError(
        "no_fingerprint",
        f"Guest {vmid} has no unique ID, "
        "so tenure could confuse it with a later guest that has the same VMID.",
        fix,
    )


def _missing_grants(planning: Planning, guest: Guest) -> tuple[str, ...]:
    links, storages = tuple(links_of(guest)), tuple(dict.fromkeys(storages_of(guest)))
    warnings = [
        f"To change its NICs and disks, the token needs {', '.join(grant.role.privileges)} on "
        f"{grant.path}. `tenure doctor` prints the command that grants it."
        for grant in planning.cluster.ask(missing_grants, links, storages)
    ]
    return tuple(warnings)
