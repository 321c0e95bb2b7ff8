"""Where a new guest can come from: a template, an ISO or a container template, node by node."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tenure.errors import FailedError, InvalidError, RefusedError, TenureError
from tenure.lifecycle.planning.change_checks import check_may_allocate, missing_grant
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.planning.template_checks import check_template
from tenure.model.request import VmRequest
from tenure.model.site import Image
from tenure.model.units import GIB
from tenure.model.validation import suggest
from tenure.model.vm import Kind
from tenure.proxmox import calls, properties
from tenure.proxmox.calls import Call
from tenure.proxmox.guest import Guest, GuestRef
from tenure.proxmox.storage import Storage, has_feature, storages, volumes

_ISO_HARDWARE = {"cpu": "host", "scsihw": "virtio-scsi-single", "ostype": "l26"}


class IncompleteImageError(InvalidError):
    """The image works, but only for a request that says more."""


@dataclass(frozen=True)
class Source:
    node: str
    """Where the new guest will be."""
    guest: Guest
    """What it will look like before it is configured."""
    call: Callable[[int, dict[str, Any]], Call]
    """Takes the VMID and the parameters that name the guest."""
    template: GuestRef | None = None
    copies_to: str | None = None


def find_sources(planning: Planning, name: str, request: VmRequest) -> dict[str, Source]:
    """The nodes that can make the VM. If none can, the error says why."""
    image, cluster = planning.site.images[name], planning.cluster
    nodes = usable_nodes(planning, request.node)
    content = "rootdir" if image.ostemplate else "images"
    unasked = [node for node in nodes if not cluster.has_asked(storages, node, content)]
    cluster.prefetch(lambda node: cluster.ask(storages, node, content), unasked)
    sources, errors = {}, []
    for node in nodes:
        try:
            find = _clone if image.template else _installation
            sources[node] = find(planning, name, image, request, node)
            for disk in request.disks or ():
                if disk.storage:
                    storage_on(planning, node, disk.storage, "images")
        except TenureError as error:
            sources.pop(node, None)
            errors.append(error)
    if not sources:
        raise min(errors, key=lambda error: error.code == "wrong_node")
    return sources


def usable_nodes(planning: Planning, asked: str | None) -> list[str]:
    listing, allowed = planning.cluster.listing(), planning.site.proxmox.nodes
    if asked and asked not in listing.nodes:
        raise InvalidError(
            "unknown_node", f"The cluster has no node {asked}.", suggest(asked, listing.nodes)
        )
    if asked and allowed is not None and asked not in allowed:
        raise RefusedError(
            "node_not_allowed",
            f"The site does not allow the node {asked}.",
            suggest(asked, allowed),
        )
    wanted = [asked] if asked else sorted(allowed or listing.nodes)
    if not listing.nodes.keys() & set(wanted):
        message = f"The cluster has no node {', '.join(wanted)}."
        raise InvalidError("unknown_node", message, "Correct proxmox.nodes in the site file.")
    if online := [node for node in wanted if node in listing.nodes and listing.is_online(node)]:
        return online
    raise FailedError(
        "node_offline", f"No node is online among {', '.join(wanted)}.", "Try again later."
    )


def storage_on(planning: Planning, node: str, name: str, content: str) -> Storage:
    usable = planning.cluster.ask(storages, node, content)
    if name not in usable:
        raise InvalidError(
            "unknown_storage",
            f"{node} has no storage {name} for {content} that the token may use.",
            suggest(name, usable),
        )
    return usable[name]


def _templates(planning: Planning, name: str, image: Image) -> list[Guest]:
    listing, wanted = planning.cluster.listing(), str(image.template)
    listed = listing.known_as(wanted)
    online = [guest for guest in listed if listing.is_online(guest.ref.node)]
    if listed and not online:
        raise FailedError(
            "node_offline",
            f"The template of {name} is on {listed[0].ref.node}, which is offline.",
            "Try again later.",
        )
    guests = ((planning.cluster.guest(g.ref), g.template) for g in online if g.ref.kind == "qemu")
    if templates := [guest for guest, flagged in guests if flagged or guest.flag("template")]:
        return sorted(templates, key=lambda guest: guest.ref.vmid)
    if any(guest.ref.kind == "lxc" for guest in listed):
        raise InvalidError(
            "no_template",
            f"The image {name} names {wanted}, which is a container. tenure clones only VMs.",
            "For containers, give the image an ostemplate.",
        )
    raise InvalidError(
        "no_template",
        f"The image {name} names {wanted}, and the token sees no such VM template.",
        "The template is gone, or the token lacks VM.Audit on it. Run `tenure doctor`.",
    )


def template_for(planning: Planning, name: str, node: str) -> Guest | None:
    return _nearest(planning, _templates(planning, name, planning.site.images[name]), node)


def _nearest(
    planning: Planning, templates: list[Guest], node: str, *, or_shared: bool = True
) -> Guest | None:
    """The node's own copy of an image's template, else one whose disks it can reach."""
    own = (template for template in templates if template.ref.node == node)
    shared = (template for template in templates if _is_shared(planning, template, node))
    return next(own, None) or (next(shared, None) if or_shared else None)


def _clone(planning: Planning, name: str, image: Image, request: VmRequest, node: str) -> Source:
    templates = _templates(planning, name, image)
    target = storage_on(planning, node, request.storage, "images") if request.storage else None
    template = _nearest(planning, templates, node, or_shared=target is None or target.shared)
    if template is None:
        homes = ", ".join(sorted({template.ref.node for template in templates}))
        raise RefusedError(
            "wrong_node",
            f"{name} cannot be cloned onto {node}: its template is on {homes}, and it or the "
            "clone would be on local storage.",
            "Leave the node out, or give that node its own copy of the template.",
        )
    check_template(planning, template, request.options or {}, node)
    drives = (*template.disks.values(), *template.own_drives)
    written = [target] if target else [_home(planning, node, template, d.storage) for d in drives]
    full = _is_full(planning, request, template)
    fixed = {
        "full": full,
        "storage": request.storage,
        # A drive whose storage lacks the format gets that storage's own.
        "format": next(filter(None, (s.disk_format for s in written)), None) if full else None,
        "target": node if node != template.ref.node else None,
    }
    return Source(
        node,
        template,
        lambda vmid, params: calls.clone(template.ref, {"newid": vmid, **fixed, **params}),
        template.ref,
        copies_to=queue_name(written[0], node) if full and written else None,
    )


def _is_shared(planning: Planning, template: Guest, node: str) -> bool:
    """Whether `node` reaches all of the template's volumes. A mounted ISO counts too."""
    for drive in template.drives:
        if drive.storage:
            content = "images" if drive in template.own_drives else "iso"
            storage = planning.cluster.ask(storages, node, content).get(drive.storage)
            if storage is None or not storage.shared:
                return False
    return True


def _home(planning: Planning, node: str, template: Guest, name: str | None) -> Storage:
    """The storage of one of the template's drives, which the clone's drive goes to as well."""
    if name not in planning.cluster.ask(storages, node, "images"):
        check_may_allocate(planning, name, f"clone template {template.ref.vmid}")
    return storage_on(planning, node, str(name), "images")


def _is_full(planning: Planning, request: VmRequest, template: Guest) -> bool:
    if request.full or (request.storage and request.full is None):
        return True
    if request.storage:
        why = "must stay on its template's storage"
    elif planning.cluster.ask(has_feature, template.ref, "clone"):
        return False
    elif request.full is None:
        return True
    else:
        why = f"is not possible from the disks of template {template.ref.vmid}"
    raise InvalidError("bad_value", f"A linked clone {why}.", "Ask for a full clone.")


def queue_name(storage: Storage, node: str) -> str:
    return storage.name if storage.shared else f"{storage.name} on {node}"


def _installation(
    planning: Planning, name: str, image: Image, request: VmRequest, node: str
) -> Source:
    kind: Kind = "qemu" if image.iso else "lxc"
    file = _volume(
        planning, node, str(image.iso or image.ostemplate), "iso" if image.iso else "vztmpl"
    )
    if request.storage is None or request.disk is None:
        raise IncompleteImageError(
            "bad_value",
            f"The image {name} needs a storage and a disk size.",
            "Give them in the request, or with the image in the site file.",
        )
    storage = storage_on(planning, node, request.storage, "images" if image.iso else "rootdir")
    network = planning.site.networks.get(request.network or "")
    place = f"bridge={network.bridge if network else 'vmbr0'}"
    place += f",tag={network.vlan}" if network and network.vlan else ""
    disk = f"{request.storage}:{request.disk / GIB:.10g}"
    if image.iso:
        slot, disk = "scsi0", properties.join({"": disk, "format": storage.disk_format})
        # Proxmox would take what stands before a bare `=` for the name of an option.
        iso = f"file={file}" if "=" in file else file
        config = _ISO_HARDWARE | {
            "ide2": f"{iso},media=cdrom",
            "net0": f"virtio,{place}",
            "boot": "order=scsi0;ide2",
            "memory": "2048",
        }
    else:
        slot = "rootfs"
        config = {
            "ostemplate": file,
            "net0": f"name=eth0,{place}",
            "unprivileged": "1",
            "features": "nesting=1",  # As Proxmox's own wizard does: systemd needs it.
            "cores": "1",
            "memory": "512",
        }
    guest = Guest(GuestRef(node, kind, 0), config | {slot: disk})
    create = partial(calls.create, node, kind)
    return Source(
        node, guest, lambda vmid, params: create({"vmid": vmid, **config, slot: disk, **params})
    )


def _volume(planning: Planning, node: str, wanted: str, content: str) -> str:
    """A bare file name is looked for on all of the node's storages."""
    names = list(planning.cluster.ask(storages, node, content))
    home, colon, _ = wanted.partition(":")
    if colon and home in names:
        names = [home]
    elif colon and not planning.cluster.privileges(f"/storage/{home}"):
        raise missing_grant("Datastore.Audit", f"/storage/{home}", f"read {wanted}")
    there = [
        volume
        for storage in names
        for volume in planning.cluster.ask(volumes, node, storage, content)
    ]
    for volume in there:
        if wanted in (volume, volume.rpartition("/")[2]):
            return volume
    raise InvalidError(
        "no_such_file",
        f"{node} has no {wanted}.",
        f"It has {', '.join(there)}." if there else "Upload it to one of the node's storages.",
    )
