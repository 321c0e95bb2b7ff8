"""Plans `rebuild`: a fresh boot disk from a template, and everything else as it is."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from tenure.errors import InvalidError, RefusedError
from tenure.ledger.chain import Search
from tenure.lifecycle.config_diff import DesiredConfig, differences
from tenure.lifecycle.disk_steps import REMOVE_SPARE, FreeVolume, MakeSpare, ReplaceDisk
from tenure.lifecycle.guest_match import updated_from
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.operations.remove_disk import check_owns
from tenure.lifecycle.planning import image_sources, resolve
from tenure.lifecycle.planning.allocator import Allocator
from tenure.lifecycle.planning.change_checks import check_grants, check_may_clone, missing_grant
from tenure.lifecycle.planning.guest_keys import present_keys
from tenure.lifecycle.planning.owner_checks import check_may_have
from tenure.lifecycle.planning.plan import VmPlan
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.planning.template_checks import check_template
from tenure.lifecycle.planning.template_fit import misfits
from tenure.lifecycle.steps import (
    Configure,
    DeleteSnapshot,
    Grow,
    ShutDown,
    Start,
    Step,
    check_unprotected,
)
from tenure.model.actions import Action
from tenure.model.request import VmRequest
from tenure.model.units import in_gib
from tenure.model.vm import Pending, Vm
from tenure.policy import lease, managers
from tenure.policy.quota import check_limits
from tenure.proxmox.guest import Drive, Guest
from tenure.proxmox.storage import has_feature
from tenure.text import counted


def rebuild(planning: Planning) -> list[VmPlan]:
    allocator, targets = Allocator(planning), planning.targets()
    steps = _steps_run_on(planning, [vm for _, vm in targets])
    return [
        planning.on_guest(
            Action.REBUILD, vm, partial(_plan, planning, allocator, request, vm, steps[vm.id])
        )
        for request, vm in targets
    ]


def _plan(
    planning: Planning,
    allocator: Allocator,
    request: VmRequest,
    vm: Vm,
    provisioned: Sequence[str],
    now: GuestState,
) -> VmPlan:
    site, guest = planning.site, now.guest
    old = _boot_disk(planning, vm, guest)
    name = _image_name(planning, request, vm)
    template, fresh = _template(planning, name, vm, guest)
    check_may_have(planning, vm.replace(image=name), vm.owner)
    snapshots = _snapshots(planning, vm, guest)
    if now.running:
        lease.check_may_run(vm, planning.now)

    size, row = max(old.size_mib, fresh.size_mib), updated_from(site, vm, guest)
    login = _login(planning, vm, guest, name, template)
    keys, keyed = present_keys(planning, vm, guest, fresh_disk=True)
    after_swap: dict[str, Any] = {
        "image": name,
        "ssh_port": site.images[name].ssh_port,
        "template": template.ref.vmid,
        "manager_snapshots": (),
        "removed_keys": (),
        **{
            field: getattr(keyed, field)
            for field in ("given_keys", "installed_keys", "former_keys")
        },
    }
    after = vm.with_new_host_keys().replace(
        disk_mib=row.disk_mib + size - old.size_mib,
        volumes=row.volumes,
        login=login or vm.login,
        **after_swap,
    )
    check_limits(site, vm, after)
    desired = DesiredConfig(VmRequest.model_construct(user=login, ssh_keys=keys))
    changes = {
        "boot_disk": (old.volume, f"new, from {name}"),
        "image": (vm.image, name),
        "disk": (in_gib(old.size_mib), in_gib(size)),
        "snapshots": (snapshots, ()),
        **{found.field: (found.old, found.new) for found in differences(desired, vm, guest)},
    }
    to_run, warnings = _provisioning(planning, vm, provisioned, runs=now.running)
    if len(template.disks) > 1:
        warnings.append("Its template has several disks, and only the boot disk is replaced.")

    spare = _spare(planning, allocator, vm, template, guest, fresh)
    storage = image_sources.storage_on(planning, guest.ref.node, str(old.storage), "images")
    queue = image_sources.queue_name(storage, guest.ref.node)
    steps: list[Step] = [
        *([spare] if spare else []),
        ShutDown(planning.job_request.shutdown_seconds),
        *map(DeleteSnapshot, reversed(snapshots)),
        # Before the swap, so that the new disk can never boot with a key that is out of date.
        Configure(desired),
        ReplaceDisk(old, None if spare else fresh.volume, storage.disk_format, queue),
        *(REMOVE_SPARE if spare else ()),
        FreeVolume(old.volume),
        Grow(old.slot, size),
        *([Start()] if now.running else []),
    ]
    power = "running" if now.running else "stopped"
    return VmPlan(
        Action.REBUILD,
        vm,
        after,
        power,
        {field: pair for field, pair in changes.items() if pair[0] != pair[1]}
        | ({"provision": (None, to_run)} if to_run else {}),
        steps=tuple(steps),
        pending=Pending(
            Action.REBUILD,
            power,
            source_node=template.ref.node,
            template=template.ref.vmid,
            slot=old.slot,
            volume=old.volume,
            volume_mib=size,
            after_swap=after_swap,
            spare_vmid=spare.vmid if spare else None,
        ),
        restarts=now.running,
        warnings=tuple(warnings),
        on_success=after_swap,
        destroys=(old.volume, *snapshots),
    )


def _cannot(vm: Vm, why: str, hint: str = "Delete it, and create it again.") -> RefusedError:
    return RefusedError("cannot_rebuild", f"{vm.name} cannot be rebuilt: {why}.", hint)


def _boot_disk(planning: Planning, vm: Vm, guest: Guest) -> Drive:
    image = planning.site.images.get(vm.image or "")
    if guest.is_container:
        raise _cannot(vm, "it is a container")
    if image and image.iso:
        raise _cannot(vm, "it was installed from an ISO")
    if not guest.has_cloud_init:
        raise _cannot(vm, "it has no cloud-init drive to set up a new disk")
    if guest.boot_disk is None:
        raise _cannot(vm, "it has no boot disk")
    if (slot := guest.boot_disk.slot) in vm.extra_disks:
        hint = f"Put its boot disk first again: `tenure configure {vm.name} --boot order=SLOT`."
        raise _cannot(vm, f"its boot order starts with the extra disk {slot}", hint)
    check_unprotected(vm, guest)
    check_owns(vm, guest.boot_disk.slot, guest.boot_disk.volume)
    check_grants(planning, guest, (), [guest.boot_disk.slot])
    return guest.boot_disk


def _image_name(planning: Planning, request: VmRequest, vm: Vm) -> str:
    site = planning.site
    hint = f"Choose from {', '.join(n for n, image in site.images.items() if image.template)}."
    if not request.image and vm.image not in site.images:
        message = (
            f"{vm.name} does not come from an image that the site has now, so you must name one."
        )
        raise InvalidError("no_image", message, hint)
    name = resolve.image_name(planning.permissions, str(request.image or vm.image))
    if not site.images[name].template:
        raise _cannot(vm, f"the image {name} is not a VM template", hint)
    return name


def _template(planning: Planning, name: str, vm: Vm, guest: Guest) -> tuple[Guest, Drive]:
    node, image = guest.ref.node, planning.site.images[name]
    if (template := image_sources.template_for(planning, name, node)) is None:
        why = f"it is on {node}, and the template of {name} is on another node's local storage"
        raise _cannot(vm, why, f"An admin can give {node} its own copy of the template.")
    if (disk := template.boot_disk) is None or disk.storage is None:
        raise _cannot(vm, f"the template of {name} has no disk on a storage", "Ask an admin.")
    as_created = Guest(template.ref, {**template.config, **(image.options or {})})
    if found := list(misfits(as_created, guest)):
        raise RefusedError(
            "template_does_not_fit",
            f"{name} does not fit {vm.name}: its template {'; it '.join(found)}.",
            "Choose another image, or make a new VM from this one.",
        )
    if "VM.Clone" not in planning.cluster.privileges(path := f"/vms/{template.ref.vmid}"):
        raise missing_grant("VM.Clone", path, f"copy the disk of {name}")
    return template, disk


def _snapshots(planning: Planning, vm: Vm, guest: Guest) -> tuple[str, ...]:
    """They hold the old disk, so it cannot be freed while they exist."""
    names = tuple(snapshot.name for snapshot in planning.cluster.snapshots(guest.ref))
    if names and not planning.job_request.discard_snapshots:
        raise RefusedError(
            "has_snapshots",
            f"{vm.name} has {counted(len(names), 'snapshot')}, which a rebuild would destroy.",
            f"To discard them, run `tenure rebuild {vm.name} --discard-snapshots`.",
        )
    managers.check_may_remove_snapshots(planning.permissions, vm, names)
    return names


def _login(planning: Planning, vm: Vm, guest: Guest, image: str, template: Guest) -> str | None:
    """A login that came with the old image gives way to the new image's. One chosen stays."""
    images, has = planning.site.images, guest.text("ciuser") or None
    came_with_image = vm.image in images and has in (None, images[str(vm.image)].user)
    if image != vm.image and came_with_image:
        return images[image].user or template.text("ciuser") or has
    return has


def _spare(
    planning: Planning, allocator: Allocator, vm: Vm, template: Guest, guest: Guest, disk: Drive
) -> MakeSpare | None:
    node = guest.ref.node
    if template.ref.node == node:
        return None
    check_may_clone(planning, vm)
    check_template(planning, template, {}, node)
    is_linked = planning.cluster.ask(has_feature, template.ref, "clone")
    pool, queue = planning.site.proxmox.pool, None if is_linked else disk.storage
    return MakeSpare(template.ref, allocator.vmid(None), pool, queue)


def _steps_run_on(planning: Planning, vms: Sequence[Vm]) -> dict[str, list[str]]:
    """By VM ID, the provisioning steps that it was ever given, in their first order."""
    audit, steps = planning.db.audit, defaultdict[str, list[str]](list)
    ids, since = {vm.id for vm in vms}, min((vm.created for vm in vms), default=planning.now)
    ends = audit.rows(Search(action=Action.PROVISION, since=since))
    # Only the entry at a job's start has its steps in order.
    for job in dict.fromkeys(row.job for row in ends if json.loads(row.body).get("vm_id") in ids):
        for row in audit.rows(Search(job=job, action="reserve")):
            entry = json.loads(row.body)
            steps[entry["vm_id"]] += entry.get("steps", ())
    return steps


def _provisioning(
    planning: Planning, vm: Vm, earlier: Sequence[str], *, runs: bool
) -> tuple[tuple[str, ...], list[str]]:
    """The steps to run again, and a warning for those that will not."""
    known = planning.site.provision.steps if planning.site.provision else {}
    steps = tuple(step for step in dict.fromkeys(earlier) if step in known)
    warnings = [
        f"The site no longer has the provisioning step {step}."
        for step in sorted({*earlier} - {*steps})
    ]
    if steps and not runs:
        command = f"tenure provision {vm.name} --step {','.join(steps)}"
        return (), [*warnings, f"It is stopped, so it is not provisioned. Later, run `{command}`."]
    return steps, warnings
