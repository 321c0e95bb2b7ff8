"""Plans one new guest."""

import secrets
from typing import Any

from tenure.clock import timestamp
from tenure.errors import InvalidError
from tenure.lifecycle.config_diff import DesiredConfig, Difference, differences, total_cores
from tenure.lifecycle.planning import resolve
from tenure.lifecycle.planning.allocator import Allocator
from tenure.lifecycle.planning.change_checks import check_changes, firewall_warnings
from tenure.lifecycle.planning.guest_keys import provisioning_keys
from tenure.lifecycle.planning.image_sources import Source, find_sources
from tenure.lifecycle.planning.plan import CreateCall, VmPlan
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.planning.template_checks import freeze_warnings, snippet_warnings
from tenure.lifecycle.steps import SetPassword, Start, Step, configuring
from tenure.model.actions import Action
from tenure.model.notes import Notes, marker_line
from tenure.model.request import VmRequest
from tenure.model.site import Image
from tenure.model.units import format_size, in_gib
from tenure.model.vm import Pending, State, Vm
from tenure.policy import lease, managers
from tenure.policy.keys import Keys, keys_of, people_with_access, with_keys
from tenure.policy.quota import check_limits
from tenure.proxmox.calls import Call
from tenure.proxmox.guest import Guest

PLACEMENT = ("node", "storage", "full")
# The plan shows these fields as the request, its image or the site's defaults give them.
_SHOWN_AS_ASKED = (
    *("sockets", "vcpus", "balloon", "storage", "full", "gateway", "firewall", "nameserver"),
    *("searchdomain", "agent", "boot", "vga", "onboot", "notes", "provision"),
)


def plan_new(planning: Planning, allocator: Allocator, typed: VmRequest, owner: str) -> VmPlan:
    site, name = planning.site, typed.label
    image_name, request = _complete(planning, typed, owner)
    image = site.images[image_name]
    # The site's default size plays no part where the request has its own numbers.
    size = typed.size or (None if typed.cores and typed.memory else site.defaults.size)
    planning.permissions.check_catalog(owner, image=image_name, size=size)
    sources = find_sources(planning, image_name, request)
    allocator.check_name(name)
    memory = request.memory or max(source.guest.memory_mib for source in sources.values())
    cores = {node: total_cores(request, source.guest) for node, source in sources.items()}
    nodes = list(sources) if image.ostemplate else allocator.nodes_that_start(cores)
    source = sources[allocator.node(nodes, memory)]
    guest = source.guest
    vm = Vm(
        id=secrets.token_hex(16),
        name=name,
        vmid=allocator.vmid(request.vmid),
        kind=guest.ref.kind,
        node=source.node,
        owner=owner,
        state=State.ACTIVE,
        created=planning.now,
        team=request.team_or(None),
        image=image_name,
        size=size,
        network=request.network,
        cores=cores[source.node],
        memory_mib=request.memory or guest.memory_mib,
        placement={key: value for key, value in typed.given().items() if key in PLACEMENT},
        login="root" if image.ostemplate else request.user or guest.text("ciuser") or None,
        ssh_port=image.ssh_port,
        template=source.template.vmid if source.template else None,
        batch=planning.job_request.batch,
        batch_owner=planning.permissions.user if planning.job_request.batch else None,
    )
    vm = managers.as_made_by(planning.permissions, vm, planning.job_request.vms)
    vm = vm.replace(expires=lease.grant(planning.permissions, vm, typed.lease, planning.now))
    resolve.check_consistent(request, guest, Notes(marker_line(vm.id, 999_999_999)))
    resolve.check_first_nic_options(request, guest)
    disks = resolve.plan_disks(request, vm, guest, disk_was_typed=typed.disk is not None)
    vm = vm.replace(disk_mib=guest.disk_mib + disks.added_mib, extra_disks=disks.slots)
    check_limits(site, None, vm)
    mode, address = resolve.plan_address(planning, allocator, request, request.network, vm, None)
    vm = vm.replace(ip=address)

    given, own_keys = _keys(planning, typed, vm, guest)
    keys = (*own_keys, *provisioning_keys(planning, vm))
    if image.iso:
        request = request.without("password")
    else:
        vm = with_keys(vm, keys, given=given, fresh_disk=True)
    settings = request.model_copy(update={"ssh_keys": keys or None})
    if not image.template:
        settings = settings.without("user", "ssh_keys")
    network = site.networks.get(request.network or "")
    desired = DesiredConfig(
        settings,
        network,
        mode,
        is_new=True,
        needs_cloud_init=bool(image.template),
        formats=resolve.drive_formats(planning, source.node) if vm.kind == "qemu" else {},
        forbidden_networks=resolve.forbidden_networks(site, owner),
    )
    found = differences(desired, vm, guest)
    check_changes(planning, guest, found)
    steps: list[Step] = [*configuring(desired), *disks.growths]
    if request.password and image.template:
        steps.append(SetPassword(request.password))
    power = request.power or "running"
    if power == "running":
        steps.append(Start())
    template = source.template
    return VmPlan(
        Action.CREATE,
        None,
        vm,
        power,
        _changes(vm, request, () if image.iso else own_keys),
        _create_call(planning, source, request, keys),
        tuple(steps),
        Pending(
            Action.CREATE,
            power,
            source_node=template.node if template else source.node,
            template=template.vmid if template else None,
        ),
        warnings=(
            *lease.limit_warnings(planning.permissions, vm),
            *_login_warnings(image, typed, owner, can_log_in=bool(own_keys or request.password)),
            *_template_warnings(guest, request, found),
            *(firewall_warnings(planning, vm, template) if request.firewall else ()),
        ),
    )


def _complete(planning: Planning, typed: VmRequest, owner: str) -> tuple[str, VmRequest]:
    """Lay the request over its image and the site's defaults, and check what it names."""
    site, permissions = planning.site, planning.permissions
    defaults = site.defaults.model_copy(update={"team": site.default_team(owner)})
    only_image = next(iter(site.images)) if len(site.images) == 1 else None
    if (asked := typed.image or defaults.image or only_image) is None:
        hint = resolve.hint_from_catalog(permissions, "", site.images)
        raise InvalidError("no_image", f"{typed.name} needs an image.", hint)
    name = resolve.image_name(permissions, asked)
    image = site.images[name]
    resolve.check_storages(site, typed)
    if image.ostemplate:
        resolve.check_container_fields(typed)
    of_image = VmRequest.model_construct(
        user=image.user, storage=image.storage, disk=image.disk, options=image.options
    )
    base = of_image.over(resolve.with_size(permissions, defaults))
    if image.template and typed.full is False:
        base = base.without("storage")
    if typed.storage:
        base = base.without("full")
    request = resolve.with_size(permissions, typed).over(base)
    if image.ostemplate:
        request = request.without(*resolve.NOT_FOR_CONTAINERS)

    network = typed.network or request.network or next(iter(site.networks), None)
    if not typed.network and network:
        network = resolve.network_holding(site, typed.ip, network)
    if network:
        known = resolve.from_catalog(permissions, "network", network, site.networks)
        permissions.check_network(network, owner)
        request = resolve.with_dns(request, known)
    permissions.check_service(request.meta or {}, owner)
    for step in request.provision or ():
        resolve.from_catalog(
            permissions, "step", step, site.provision.steps if site.provision else {}
        )
    return name, resolve.without_outranked_options(request).model_copy(update={"network": network})


def _keys(planning: Planning, typed: VmRequest, vm: Vm, template: Guest) -> tuple[Keys, Keys]:
    """Those that count as given, and all that people get. The site's own stay the site's."""
    if typed.ssh_keys:
        return typed.ssh_keys, typed.ssh_keys
    site, context = planning.site, planning.context
    listed = site.keys_of(vm.owner) or site.defaults.ssh_keys or ()
    local = context.local_keys if vm.owner == context.caller.actor else ()
    given = () if listed else local or template.ssh_keys
    team = keys_of(site, people_with_access(site, vm))
    return given, tuple(dict.fromkeys((*listed, *given, *team)))


def _create_call(
    planning: Planning, source: Source, request: VmRequest, keys: tuple[str, ...]
) -> CreateCall:
    pool = planning.site.proxmox.pool

    def call(vm: Vm) -> Call:
        # The marker goes in with the call that makes the guest, so no guest of ours lacks it.
        notes = Notes(marker_line(vm.id, vm.vmid)).with_request(request.notes, request.meta)
        params: dict[str, Any] = {"description": notes.description, "pool": pool}
        if vm.kind == "qemu":
            return source.call(vm.vmid, params | {"name": vm.name})
        password = request.password and request.password.get_secret_value()
        access = {"ssh-public-keys": "\n".join(keys) or None, "password": password}
        return source.call(vm.vmid, params | access | {"hostname": vm.name})

    verb = "cloning" if source.template else "creating"
    return CreateCall(verb, call, request.vmid is not None, source.copies_to)


def _changes(vm: Vm, request: VmRequest, keys: tuple[str, ...]) -> dict[str, tuple[Any, Any]]:
    """All that the caller agrees to. Of a password, only that there is one."""
    values = {
        "image": vm.image,
        "cores": vm.cores,
        "memory": vm.memory_mib,
        "disk": in_gib(vm.disk_mib),
        "network": vm.network,
        "ip": vm.ip,
        "team": vm.team,
        "expires": vm.expires and timestamp(vm.expires),
        "power": request.power == "stopped" and request.power,
        "tags": request.tags,
        "meta": request.meta,
        "user": vm.login,
        "ssh_keys": keys,
        "password": request.password and "set",
    }
    shown: dict[str, Any] = {name: value for name, value in values.items() if value}
    given = request.given()
    shown |= {name: given[name] for name in _SHOWN_AS_ASKED if given.get(name, ()) not in ((), "")}
    for slot, disk in zip(vm.extra_disks, request.disks or (), strict=True):
        words = (format_size(disk.size), disk.storage and f"on {disk.storage}", disk.cache)
        shown[slot] = " ".join(filter(None, words))
    shown |= {f"options.{key}": value or "none" for key, value in (request.options or {}).items()}
    return {name: (None, value) for name, value in shown.items()}


def _template_warnings(guest: Guest, request: VmRequest, found: list[Difference]) -> list[str]:
    return [
        *snippet_warnings(guest, request.options or {}),
        *freeze_warnings(guest, request.options or {}),
        *(
            f"The template's {d.field} is left out: the owner may not use its network ({d.old})."
            for d in found
            if d.field in guest.nics
        ),
        *(
            f"The template does not give the size of {slot}, "
            "so that disk is counted only after it is created."
            for slot, disk in guest.disks.items()
            if not disk.size_mib
        ),
    ]


def _login_warnings(
    image: Image, typed: VmRequest, owner: str, *, can_log_in: bool
) -> tuple[str, ...]:
    if image.iso:
        ignored = [name for name in ("user", "ssh_keys", "password") if getattr(typed, name)]
        return tuple(
            f"{name} is ignored for a VM that is installed from an ISO: set it in the installer."
            for name in ignored
        )
    if can_log_in:
        return ()
    return (
        f"There is no SSH key of {owner} to put on it. "
        "Give one in the request, or in the site file.",
    )
