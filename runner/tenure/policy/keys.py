"""Which SSH keys a VM should have, and what the ledger remembers of those that it has.

Where a function takes `in_cloud_init`, that is `Guest.ssh_keys`. It stands in for the ledger's
record on a VM that has none: an adopted one, or one from a release that kept no such record.
"""

from collections.abc import Collection, Iterable

from tenure.model.site import Site
from tenure.model.sshkeys import provisioning_public_key
from tenure.model.vm import Vm

Keys = tuple[str, ...]

RECORD = ("installed_keys", "former_keys", "removed_keys")
"""The fields of a row that say which keys are in its guest."""


def keys_of(site: Site, people: Iterable[str]) -> Keys:
    return _once(key for name in people for key in site.keys_of(name))


def people_with_access(site: Site, vm: Vm) -> tuple[str, ...]:
    return _once((vm.owner, *(site.members(vm.team) if vm.team else ()), *vm.shared_with))


def given_keys(site: Site, vm: Vm, in_cloud_init: Keys, secret: str | None) -> Keys:
    """Without a record, a key counts as given unless the site knows whose it is."""
    if vm.given_keys is not None:
        return vm.given_keys
    if not in_cloud_init:
        return ()
    known = {*keys_of(site, site.known_users()), *provisioning_keys(vm, secret)}
    return tuple(key for key in in_cloud_init if key not in known)


def present_keys(site: Site, vm: Vm, in_cloud_init: Keys, secret: str | None) -> Keys:
    """All that should open the VM today. `secret` is the site's provisioning secret, if any."""
    given = given_keys(site, vm, in_cloud_init, secret)
    stand_in = () if given or keys_of(site, [vm.owner]) else site.defaults.ssh_keys or ()
    people = keys_of(site, people_with_access(site, vm))
    return _once((*given, *stand_in, *people, *provisioning_keys(vm, secret)))


def last_written(vm: Vm, in_cloud_init: Keys) -> Keys:
    return in_cloud_init if vm.installed_keys is None else vm.installed_keys


def keys_put_in(vm: Vm, in_cloud_init: Keys) -> Keys:
    """Those that tenure may take out again. Any other key was added by hand."""
    return _once((*last_written(vm, in_cloud_init), *vm.former_keys))


def with_keys(
    vm: Vm, keys: Keys, *, given: Keys, in_cloud_init: Keys = (), fresh_disk: bool = False
) -> Vm:
    """The row once `keys` are written. cloud-init only adds, so earlier keys stay on the disk."""
    earlier: Collection[str] = () if fresh_disk else keys_put_in(vm, in_cloud_init)
    former = tuple(key for key in earlier if key not in keys)
    return vm.replace(given_keys=given, installed_keys=keys, former_keys=former)


def with_former_keys_removed(vm: Vm) -> Vm:
    return vm.replace(former_keys=(), removed_keys=_once((*vm.removed_keys, *vm.former_keys)))


def while_writing(before: Vm, after: Vm, in_cloud_init: Keys) -> Vm:
    """The row during a change that may break off: any old key or new one may be in the guest."""
    installed = last_written(before, in_cloud_init) if in_cloud_init else before.installed_keys
    maybe = (*before.former_keys, *(after.installed_keys or ()))
    return after.replace(
        installed_keys=installed,
        former_keys=_once(key for key in maybe if key not in (installed or ())),
        removed_keys=before.removed_keys,
    )


def rolled_back(vm: Vm) -> Vm:
    """A snapshot may hold any key that the VM ever had, and may lack any that it has now."""
    if vm.installed_keys is None:
        return vm
    ever = _once((*vm.installed_keys, *vm.former_keys, *vm.removed_keys))
    return vm.replace(installed_keys=(), former_keys=ever, removed_keys=())


def for_new_owner(site: Site, vm: Vm) -> Vm:
    """A change of owner ends all shares, and the keys that the former owner gave."""
    # Without a record, the keys that the site has of that owner are all that can be known.
    unrecorded = keys_of(site, [vm.owner]) if vm.installed_keys is None else ()
    former = _once((*vm.former_keys, *unrecorded))
    return vm.replace(shared_with=(), given_keys=(), former_keys=former)


def provisioning_keys(vm: Vm, secret: str | None) -> Keys:
    return (provisioning_public_key(secret, vm.id),) if secret else ()


def _once(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
