"""Who may take a VM out of its network's IP filter, and whether a VM's filter is right."""

from dataclasses import dataclass, field, replace

from tenure.errors import FailedError
from tenure.lifecycle.ipfilter import is_filtered, needed_steps, nics_to_filter
from tenure.lifecycle.planning.plan import Drift, VmPlan
from tenure.lifecycle.planning.planning import Planning
from tenure.model.actions import Action
from tenure.model.site import Site
from tenure.model.vm import Pending, Vm
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.firewall import cluster_firewall_is_on
from tenure.proxmox.guest import Guest


def with_ipfilter_rules(planning: Planning, plan: VmPlan) -> VmPlan:
    """Every plan passes here, whichever operation made it."""
    before, after = plan.before, plan.after
    if plan.error or not is_filtered(planning.site, after.network):
        return plan
    asked = _asked_firewall(planning, after)
    readdressed = bool(plan.steps) and (
        before is None or (before.network, bool(before.ip)) != (after.network, bool(after.ip))
    )
    # An admin's exception ends when the VM comes to this network anew, or leaves DHCP.
    unfiltered = after.unfiltered and not readdressed and not asked
    if readdressed and after.ip is None:
        planning.permissions.require_admin(f"use DHCP on {after.network}, which has ipfilter")
        unfiltered = True
    elif asked is False and not unfiltered:
        planning.permissions.require_admin(
            f"turn off the firewall of {after.name}, since {after.network} has ipfilter"
        )
        unfiltered = True
    plan = replace(plan, after=after.replace(unfiltered=unfiltered))
    if not unfiltered and (readdressed or "firewall" in plan.changes):
        plan = replace(plan, warnings=(*plan.warnings, *_cluster_warnings(planning)))
    if before is None:
        return plan
    if unfiltered != before.unfiltered:
        return _changing_filter(plan, *(("on", "off") if unfiltered else ("off", "on")))
    if asked and not plan.pending and _problems(planning, before):
        return _changing_filter(plan, "wrong", "on")
    return plan


def report_ipfilter_drift(planning: Planning, vms: list[Vm]) -> list[Vm]:
    """`vms` are there, and have been read. Return those whose filter can be put right."""
    planning.cluster.prefetch(lambda vm: _problems(planning, vm), vms)
    fixable = []
    for vm in vms:
        guest, messages = planning.cluster.guest_state(vm).guest, []
        try:
            problems = _problems(planning, vm)
        except (FailedError, ForbiddenError) as error:
            messages.append(f"The IP filter of {vm.name} could not be checked. {error.message}")
        else:
            if problems:
                fixable.append(vm)
                messages.append(
                    f"The IP filter of {vm.name} is not correct: {'; '.join(problems)}. "
                    "`tenure reconcile --fix-ipfilter` fixes it."
                )
        messages += [
            f"{vm.name} is not filtered on {slot}, which has no static address. Give it one, or "
            f"accept that with `tenure configure {vm.name} --no-firewall`."
            for slot, addresses in nics_to_filter(planning.site, vm, guest).items()
            if not addresses
        ]
        planning.drift += [Drift("ipfilter", vm.vmid, vm.name, text) for text in messages]
    return fixable


def fixing_ipfilter(plan: VmPlan) -> VmPlan:
    return _changing_filter(plan, "wrong", "on")


def _changing_filter(plan: VmPlan, old: str, new: str) -> VmPlan:
    """It needs no steps of its own, since the filter is set at the end of every change."""
    return replace(
        plan,
        action=plan.action if plan.pending else Action.CONFIGURE,
        changes={**plan.changes, "ipfilter": (old, new)},
        pending=plan.pending or Pending(Action.CONFIGURE),
    )


def _asked_firewall(planning: Planning, vm: Vm) -> bool | None:
    asking = (request for request in planning.job_request.vms if request.firewall is not None)
    return next((r.firewall for r in asking if r.name == vm.name or r.vmid == vm.vmid), None)


def _cluster_warnings(planning: Planning) -> list[str]:
    if planning.cluster.ask(cluster_firewall_is_on) is False:
        return ["Its IP filter does nothing until an admin turns on the cluster's firewall."]
    return []


@dataclass(frozen=True)
class _Subject:
    """The cache keys a question by its arguments, and of these only the row's version counts."""

    version: tuple[str, int]
    site: Site = field(compare=False)
    vm: Vm = field(compare=False)
    guest: Guest = field(compare=False)


def _problems(planning: Planning, vm: Vm) -> list[str]:
    guest = planning.cluster.guest_state(vm).guest
    subject = _Subject((vm.id, vm.revision), planning.site, vm, guest)
    return planning.cluster.ask(_read_problems, subject)


def _read_problems(proxmox: Proxmox, subject: _Subject) -> list[str]:
    return [step.problem for step in needed_steps(proxmox, subject.site, subject.vm, subject.guest)]
