"""Plans `clone`: a new VM that is a full copy of another. It is made and undone like any other."""

import secrets
from functools import partial
from typing import Any

from tenure.clock import timestamp
from tenure.errors import RefusedError
from tenure.lifecycle.config_diff import DesiredConfig, differences
from tenure.lifecycle.guest_match import network_of
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.ipfilter import nics_to_filter
from tenure.lifecycle.planning import image_sources, resolve
from tenure.lifecycle.planning.allocator import Allocator, name_taken
from tenure.lifecycle.planning.change_checks import check_may_clone
from tenure.lifecycle.planning.guest_keys import REMOVE_BY_HAND, keys_of_copy, provisioning_keys
from tenure.lifecycle.planning.plan import CreateCall, VmPlan
from tenure.lifecycle.planning.planning import Planning, resolve_vm
from tenure.lifecycle.planning.template_checks import check_template
from tenure.lifecycle.steps import Configure, SetKeys, Start, Step
from tenure.model.actions import Action
from tenure.model.notes import Notes, marker_line
from tenure.model.request import VmRequest
from tenure.model.units import in_gib
from tenure.model.vm import Pending, State, Vm
from tenure.policy import lease, managers
from tenure.policy.quota import check_limits
from tenure.proxmox import calls, properties
from tenure.proxmox.calls import Call
from tenure.proxmox.guest import Guest


def clone(planning: Planning) -> list[VmPlan]:
    """The request names the source. Its owner, lease and power are those of the copy."""
    (typed,), name = planning.job_request.vms, str(planning.job_request.new_name)
    permissions = planning.permissions
    source = resolve_vm(planning.db, permissions, typed)
    owner = typed.owner or permissions.user
    permissions.check_request(typed, owner)
    if holder := planning.db.vms.live(name):
        if permissions.may_use(holder):
            planning.require_idle([holder])  # It may be a clone that broke off, and is undone.
        raise name_taken(name)
    planning.prepare([source])
    plan = partial(_plan, planning, typed, source, name, owner)
    return [planning.on_guest(Action.CREATE, source, plan)]


def _plan(
    planning: Planning, typed: VmRequest, source: Vm, name: str, owner: str, now: GuestState
) -> VmPlan:
    site, allocator = planning.site, Allocator(planning)
    guest = planning.cluster.guest_in_force(now.guest.ref)  # Pending changes are not copied.
    _check_can_be_copied(planning, source, guest, runs=now.running)
    network_name = _check_owner_may(planning, source, guest, owner)
    allocator.check_name(name)
    vm = Vm(
        id=secrets.token_hex(16),
        name=name,
        vmid=allocator.vmid(None),
        kind=source.kind,
        node=allocator.node([guest.ref.node], guest.memory_mib),
        owner=owner,
        state=State.ACTIVE,
        created=planning.now,
        team=_team(planning, source, owner),
        image=source.image,
        template=source.template,
        size=source.size,
        network=network_name,
        cores=guest.cores * guest.sockets,
        memory_mib=guest.memory_mib,
        disk_mib=guest.disk_mib,
        extra_disks=source.extra_disks,
        login=source.login,
        ssh_port=source.ssh_port,
    )
    vm = managers.as_made_by(planning.permissions, vm)
    vm = vm.replace(expires=lease.grant(planning.permissions, vm, typed.lease, planning.now))
    check_limits(site, None, vm)
    network = site.networks.get(network_name or "")
    mode, address = resolve.plan_address(planning, allocator, VmRequest(), network_name, vm, None)
    vm = vm.replace(ip=address)
    keys = None
    if guest.has_cloud_init:
        keys, vm = keys_of_copy(planning, source, vm, guest)
    settings = VmRequest.model_construct(ssh_keys=keys)
    if network and network_name != source.network:
        settings = resolve.with_dns(settings, network)
    desired = DesiredConfig(
        settings,
        network,
        mode,
        is_new=True,
        forbidden_networks=resolve.forbidden_networks(site, owner),
    )
    own_config = _own_config(desired, vm, guest, keeps_password=owner == source.owner)
    power = typed.power or "running"
    steps: list[Step] = [
        SetKeys(own_config),
        Configure(desired),
        *([SetKeys({"onboot": "1"})] if guest.flag("onboot") else []),
        *([Start()] if power == "running" else []),
    ]
    shown = {
        "source": source.name,
        "cores": vm.cores,
        "memory": vm.memory_mib,
        "disk": in_gib(vm.disk_mib),
        "network": vm.network,
        "ip": vm.ip,
        "team": vm.team,
        "expires": vm.expires and timestamp(vm.expires),
        "power": power == "stopped" and power,
    }
    return VmPlan(
        Action.CREATE,
        None,
        vm,
        power,
        {field: (None, value) for field, value in shown.items() if value},
        _create_call(planning, source, guest),
        tuple(steps),
        Pending(
            Action.CREATE,
            power,
            source_node=guest.ref.node,
            template=source.vmid,
            source_addresses=tuple(sorted(guest.addresses)),
            own_config=own_config,
        ),
        warnings=(
            *lease.limit_warnings(planning.permissions, vm),
            *_key_warnings(planning, source, vm),
            *_warnings(source, guest, vm, runs=now.running),
        ),
    )


def _check_can_be_copied(planning: Planning, source: Vm, guest: Guest, *, runs: bool) -> None:
    def cannot(why: str, hint: str = "Make a new VM instead.") -> RefusedError:
        return RefusedError("cannot_clone", f"{source.name} cannot be cloned: {why}.", hint)

    if guest.is_container:
        raise cannot("Proxmox cannot give new SSH keys to a copy of a container")
    if not guest.has_cloud_init and (guest.addresses or source.addresses):
        raise cannot("without a cloud-init drive, the copy would boot with the same address")
    if fixed := sorted(properties.parse(guest.text("cicustom")).keys() & {"meta", "network"}):
        raise cannot(f"with its cicustom {fixed[0]} data, the copy would keep the same address")
    if guest.is_hibernated:
        raise cannot("it is hibernated", f"Run `tenure start {source.name}` first.")
    if runs and guest.text("tpmstate0"):
        raise cannot("it has a TPM and is running", f"Run `tenure stop {source.name}` first.")
    check_may_clone(planning, source)
    check_template(planning, guest, {}, guest.ref.node)


def _check_owner_may(planning: Planning, source: Vm, guest: Guest, owner: str) -> str | None:
    """The checks of a create. Return the copy's network."""
    site, permissions = planning.site, planning.permissions
    permissions.check_catalog(owner, image=source.image, size=source.size)
    network = network_of(site, guest, source.network)
    if network := network or site.defaults.network or next(iter(site.networks), None):
        permissions.check_network(network, owner)
    permissions.check_service(guest.notes.usable_meta(), owner)
    for slot, addresses in nics_to_filter(site, source.replace(unfiltered=False), guest).items():
        if addresses and slot != guest.nic_slot:
            permissions.require_admin(f"copy {slot}, which would use DHCP and so bypass ipfilter")
    for disk in guest.disks.values():
        resolve.check_storages(site, VmRequest.model_construct(storage=disk.storage))
    image_sources.usable_nodes(planning, guest.ref.node)
    return network


def _team(planning: Planning, source: Vm, owner: str) -> str | None:
    site = planning.site
    stays = source.team in site.teams_of(owner) or (source.team is None and owner == source.owner)
    return source.team if stays else site.default_team(owner)


def _own_config(
    desired: DesiredConfig, vm: Vm, source: Guest, *, keeps_password: bool
) -> dict[str, str | None]:
    """The copy's first write. It takes away all by which the copy could pass for its source."""
    keys = {
        key: None if value is None else str(value)
        for found in differences(desired, vm, source)
        for key, value in found.keys.items()
        if key.startswith(("ipconfig", "sshkeys"))
    }
    return keys | {"onboot": None} | ({} if keeps_password else {"cipassword": None})


def _create_call(planning: Planning, source: Vm, guest: Guest) -> CreateCall:
    node, notes = guest.ref.node, guest.notes
    written = [
        image_sources.storage_on(planning, node, str(drive.storage), "images")
        for drive in guest.own_drives
    ]
    fixed: dict[str, Any] = {
        "full": True,
        "pool": planning.site.proxmox.pool,
        "format": next(filter(None, (storage.disk_format for storage in written)), None),
    }

    def call(vm: Vm) -> Call:
        own = Notes(marker_line(vm.id, vm.vmid)).with_request(notes.text, notes.usable_meta())
        named: dict[str, Any] = {"newid": vm.vmid, "name": vm.name, "description": own.description}
        return calls.clone(guest.ref, fixed | named)

    queue = image_sources.queue_name(written[0], node) if written else None
    return CreateCall("cloning", call, False, queue, copy_of=(source, guest))


def _key_warnings(planning: Planning, source: Vm, vm: Vm) -> list[str]:
    if set(vm.former_keys) <= set(provisioning_keys(planning, source)):
        return []
    remedy = f"Run `tenure sync-keys {vm.name}`." if planning.provision_secret else REMOVE_BY_HAND
    return [
        f"Its disk has the SSH keys of {source.name}, and they can still be used to log in. "
        + remedy
    ]


def _warnings(source: Vm, guest: Guest, vm: Vm, *, runs: bool) -> list[str]:
    warnings = []
    if runs:
        warnings.append(
            f"{source.name} is running, "
            "so the copy's disk will be in the same state as after a power failure."
        )
    if not guest.has_cloud_init:
        warnings.append(f"It has no cloud-init drive, so it has all the settings of {source.name}.")
    if not vm.ip:
        warnings.append(
            f"It has the same machine ID as {source.name}, so DHCP may give both the same "
            "address. If that happens, empty /etc/machine-id in the copy and reboot it."
        )
    return warnings
