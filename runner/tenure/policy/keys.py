"""Which SSH keys a VM should have, and what the ledger remembers of those that it has.

Where a function takes `in_cloud_init`, that is `Guest.ssh_keys`. It stands in for the ledger's
record on a VM that has none: an adopted one, or one from a release that kept no such record.
"""

from collections.abc import Collection, Iterable

from tenure.model.site import Site
from tenure.model.sshkeys import provisioning_public_key
from tenure.model.vm import Vm

Keys = tuple[str, ...]


def keys_of(site: Site, people: Iterable[str]) -> Keys:
    return _once(key for name in people if name in site.users for key in site.users[name].ssh_keys)


def people_with_access(site: Site, vm: Vm) -> tuple[str, ...]:
    return _once((vm.owner, *site.teams.get(vm.team or "", ()), *vm.shared_with))


def given_keys(site: Site, vm: Vm, in_cloud_init: Keys, secret: str | None) -> Keys:
    """Without a record, a key counts as given unless the site knows whose it is."""
    if vm.given_keys is not None:
        return vm.given_keys
    known = {*keys_of(site, site.users), *_provisioning_keys(vm, secret)}
    return tuple(key for key in in_cloud_init if key not in known)


def present_keys(site: Site, vm: Vm, in_cloud_init: Keys, secret: str | None) -> Keys:
    """All that should open the VM today. `secret` is the site's provisioning secret, if any."""
    given = given_keys(site, vm, in_cloud_init, secret)
    stand_in = () if given or keys_of(site, [vm.owner]) else site.defaults.ssh_keys or ()
    people = keys_of(site, people_with_access(site, vm))
    return _once((*given, *stand_in, *people, *_provisioning_keys(vm, secret)))


def keys_put_in(vm: Vm, in_cloud_init: Keys) -> Keys:
    """Those that tenure may take out again. Any other key was added by hand."""
    installed = in_cloud_init if vm.installed_keys is None else vm.installed_keys
    return _once((*installed, *vm.former_keys))


def with_keys(
    vm: Vm, keys: Keys, *, given: Keys, in_cloud_init: Keys = (), fresh_disk: bool = False
) -> Vm:
    """The row once `keys` are written. cloud-init only adds, so earlier keys stay on the disk."""
    earlier: Collection[str] = () if fresh_disk else keys_put_in(vm, in_cloud_init)
    former = tuple(key for key in earlier if key not in keys)
    return vm.replace(given_keys=given, installed_keys=keys, former_keys=former)


def for_new_owner(vm: Vm) -> Vm:
    """A change of owner ends all shares, and the keys that the former owner gave."""
    return vm.replace(shared_with=(), given_keys=())


def _provisioning_keys(vm: Vm, secret: str | None) -> Keys:
    return (provisioning_public_key(secret, vm.id),) if secret else ()


def _once(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
