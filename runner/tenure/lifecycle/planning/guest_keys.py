"""A guest's SSH keys, for the planners that write them or that change who has access."""

from contextlib import suppress

from tenure.errors import FailedError
from tenure.lifecycle.guest_match import TemplateError
from tenure.lifecycle.planning.planning import Planning
from tenure.model.vm import Vm
from tenure.policy import keys
from tenure.policy.keys import Keys
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.guest import Guest

REMOVE_BY_HAND = (
    "Remove them from ~/.ssh/authorized_keys in the guest by hand, if nobody has done that yet."
)
"""For a site without a provisioning secret, where tenure can neither edit nor read that file."""


def provisioning_keys(planning: Planning, vm: Vm) -> Keys:
    return keys.provisioning_keys(vm, planning.provision_secret)


def present_keys(
    planning: Planning, vm: Vm, guest: Guest, *, fresh_disk: bool = False
) -> tuple[Keys, Vm]:
    """The keys to write into a VM's cloud-init data, and its row once they are written.

    They are those that it was given, the present keys of its owner, its team and those it is
    shared with, and its provisioning key. `fresh_disk` says that no earlier key stays in the guest.
    """
    site, secret, has = planning.site, planning.provision_secret, guest.ssh_keys
    present = keys.present_keys(site, vm, has, secret)
    given = keys.given_keys(site, vm, has, secret)
    return present, keys.with_keys(
        vm, present, given=given, in_cloud_init=has, fresh_disk=fresh_disk
    )


def keys_of_copy(planning: Planning, source: Vm, copy: Vm, guest: Guest) -> tuple[Keys, Vm]:
    """Like `present_keys`, for a clone. It has no shares, and its disk holds its source's keys."""
    given = keys.given_keys(planning.site, source, guest.ssh_keys, planning.provision_secret)
    copy = copy.replace(
        shared_with=(),
        given_keys=given if copy.owner == source.owner else (),
        installed_keys=keys.keys_put_in(source, guest.ssh_keys),
        former_keys=(),
    )
    return present_keys(planning, copy, guest)


def out_of_date_warnings(planning: Planning, vm: Vm) -> tuple[str, ...]:
    """For a change of who has access. A cluster that cannot be asked does not hold that up."""
    has: Keys = ()
    if vm.installed_keys is None:
        with suppress(FailedError, ForbiddenError, TemplateError):
            has = planning.cluster.guest_state(vm).guest.ssh_keys
    present = set(keys.present_keys(planning.site, vm, has, planning.provision_secret))
    written = set(keys.last_written(vm, has))
    missing = present - written - set(provisioning_keys(planning, vm))
    old = tuple(key for key in keys.keys_put_in(vm, has) if key not in present)
    if not missing and not old:
        return ()
    problem = "The SSH keys in the guest are out of date."
    if not planning.provision_secret:
        # Without SSH, `sync-keys` can only rewrite the cloud-init data, and a container has none.
        if vm.kind == "lxc":
            return (f"{problem} Edit ~/.ssh/authorized_keys inside the guest.",)
        if written == present:
            return old_keys_warnings(planning, vm, old)
    who = "Run" if planning.permissions.may_use(vm) else f"{vm.owner} can run"
    return (f"{problem} {who} `tenure sync-keys {vm.name}`.",)


def old_keys_warnings(planning: Planning, vm: Vm, old: Keys) -> tuple[str, ...]:
    """For keys that are no longer in the cloud-init data, but were never taken off the disk."""
    if not old:
        return ()
    remedy = (
        f"When it is running, `tenure sync-keys {vm.name}` removes them over SSH."
        if planning.provision_secret
        else REMOVE_BY_HAND
    )
    return (
        f"Old keys stay in the guest, because cloud-init only adds keys: {key_endings(old)}. "
        + remedy,
    )


def key_endings(some: Keys) -> str:
    return ", ".join(f"...{key[-8:]}" for key in some)
