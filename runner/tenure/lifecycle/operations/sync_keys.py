"""Plans `sync-keys`: over SSH where the provisioning key opens the guest, else by cloud-init."""

from dataclasses import replace

from tenure.errors import FailedError, RefusedError
from tenure.lifecycle.config_diff import DesiredConfig
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.guest_keys import (
    key_endings,
    old_keys_warnings,
    present_keys,
    provisioning_keys,
)
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import (
    Configure,
    EditAuthorizedKeys,
    ShutDown,
    Start,
    Step,
)
from tenure.model.actions import Action
from tenure.model.request import VmRequest
from tenure.model.vm import Pending, Vm
from tenure.policy import keys, lease
from tenure.policy.keys import Keys
from tenure.proxmox.guest import Guest

SSH_SECONDS = 60


def sync_keys(planning: Planning) -> list[VmPlan]:
    def plan(vm: Vm, now: GuestState) -> VmPlan:
        if now.running:
            lease.check_may_run(vm, planning.now)
        if now.power == "paused":
            error = FailedError(
                "not_running", f"{vm.name} is paused.", f"Run `tenure start {vm.name}` first."
            )
            return VmPlan(Action.SYNC_KEYS, vm, vm, now.power, error=error)
        over_ssh = now.running and _has_provisioning_key(planning, vm, now.guest)
        planned = (_over_ssh if over_ssh else _through_cloud_init)(planning, vm, now)
        return replace(planned, warnings=(*planned.warnings, *_doubts(planning, vm, now.guest)))

    return planning.on_each_guest(plan)


def _has_provisioning_key(planning: Planning, vm: Vm, guest: Guest) -> bool:
    own = provisioning_keys(planning, vm)
    if guest.takes_cloud_init_login:
        return any(key in (*guest.ssh_keys, *(vm.installed_keys or ())) for key in own)
    # Without a record nothing tells, and there is no other way, so it is tried.
    return any(vm.installed_keys is None or key in keys.keys_put_in(vm, ()) for key in own)


def _over_ssh(planning: Planning, vm: Vm, now: GuestState) -> VmPlan:
    guest = now.guest
    present, written = present_keys(planning, vm, guest)
    had, unwanted = keys.keys_put_in(vm, guest.ssh_keys), written.former_keys
    writes = _cloud_init_writes(vm, guest, present)
    if set(present) == set(keys.last_written(vm, guest.ssh_keys)) and not (unwanted or writes):
        return unchanged(vm, now.power)
    edit = EditAuthorizedKeys(present, unwanted, planning.job_request.ssh_timeout or SSH_SECONDS)
    # The host keys stay pinned until the next boot, when new cloud-init data replaces them.
    written = written.replace(rekeys_at_boot=vm.rekeys_at_boot or bool(writes))
    plan = _plan(vm, keys.with_former_keys_removed(written), now, (edit, *writes))
    return replace(plan, changes={"ssh_keys": (had, present)})


def _through_cloud_init(planning: Planning, vm: Vm, now: GuestState) -> VmPlan:
    guest = now.guest
    has_key = _has_provisioning_key(planning, vm, guest)
    if not guest.takes_cloud_init_login:
        raise _no_way(vm, guest, has_key=has_key)
    present, after = present_keys(planning, vm, guest)
    warnings = old_keys_warnings(planning, after, after.former_keys)
    if not (writes := _cloud_init_writes(vm, guest, present)):
        if set(present) == set(keys.last_written(vm, guest.ssh_keys)) or has_key:
            return unchanged(vm, now.power, *warnings)
        # An earlier job wrote them, and broke off before it could record that.
        return VmPlan(Action.SYNC_KEYS, vm, after, now.power, warnings=warnings)
    shut_down = ShutDown(planning.job_request.shutdown_seconds)
    steps = (shut_down, *writes, Start()) if now.running else writes
    return replace(
        _plan(vm, after.with_new_host_keys(), now, steps),
        changes={"ssh_keys": (keys.last_written(vm, guest.ssh_keys), present)},
        pending=Pending(Action.SYNC_KEYS, "running" if now.running else None),
        restarts=now.running,
        warnings=warnings,
    )


def _plan(vm: Vm, after: Vm, now: GuestState, steps: tuple[Step, ...]) -> VmPlan:
    """Until every step has succeeded, the guest may hold old keys and new ones alike."""
    had = now.guest.ssh_keys
    return VmPlan(
        Action.SYNC_KEYS,
        vm,
        after,
        now.power,
        steps=steps,
        pending=Pending(Action.SYNC_KEYS),
        row_while_pending=keys.while_writing(vm, after, had),
        on_success={name: getattr(after, name) for name in keys.RECORD},
    )


def _cloud_init_writes(vm: Vm, guest: Guest, present: Keys) -> tuple[Step, ...]:
    """A key that somebody added in Proxmox stays."""
    ours = {*keys.keys_put_in(vm, guest.ssh_keys), *present}
    wanted = (*present, *(key for key in guest.ssh_keys if key not in ours))
    if not guest.takes_cloud_init_login or set(wanted) == set(guest.ssh_keys):
        return ()
    return (Configure(DesiredConfig(VmRequest.model_construct(ssh_keys=wanted))),)


def _doubts(planning: Planning, vm: Vm, guest: Guest) -> list[str]:
    site, doubts = planning.site, []
    given = keys.given_keys(site, vm, guest.ssh_keys, planning.provision_secret)
    if vm.given_keys is None and given:
        doubts.append(
            "These keys belong to none of the site's users, "
            "so tenure assumes that they were added on purpose and keeps them: "
            f"{key_endings(given)}. "
            f"To replace them, run `tenure configure {vm.name} --ssh-key KEY`."
        )
    if vm.installed_keys is None and not guest.has_cloud_init:
        doubts.append(
            "There is no record of the keys that it was created with, "
            "so those might not be removed."
        )
    people = [name for name in keys.people_with_access(site, vm) if name != vm.owner or not given]
    if keyless := [name for name in people if not keys.keys_of(site, [name])]:
        doubts.append(f"The site has no SSH key of {', '.join(keyless)}.")
    return doubts


def _no_way(vm: Vm, guest: Guest, *, has_key: bool) -> RefusedError:
    why = (
        "is a container"
        if guest.is_container
        else "does not get its keys from Proxmox's cloud-init data"
    )
    message = f"{vm.name} {why}, so its keys can be changed only over SSH"
    if has_key:
        hint = f"Run `tenure start {vm.name}` first."
        return RefusedError("unchangeable", f"{message}, and it is stopped.", hint)
    hint = "Edit ~/.ssh/authorized_keys inside the guest."
    return RefusedError("unchangeable", f"{message}, and it has no provisioning key.", hint)
