"""Where a new guest can come from: a template, an ISO or a container template, node by node."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tenure.errors import FailedError, InvalidError, RefusedError, TenureError
from tenure.lifecycle.planning.planning import Planning
from tenure.model.request import VmRequest
from tenure.model.site import Image
from tenure.model.units import GIB
from tenure.model.validation import suggest
from tenure.model.vm import Kind
from tenure.proxmox import calls
from tenure.proxmox.calls import Call
from tenure.proxmox.guest import Guest, GuestRef
from tenure.proxmox.storage import Storage, storages, volumes

_ISO_HARDWARE = {"cpu": "host", "scsihw": "virtio-scsi-single", "ostype": "l26"}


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
    nodes = _usable_nodes(planning, request.node)
    content = "rootdir" if image.ostemplate else "images"
    cluster.prefetch(lambda node: cluster.ask(storages, node, content), nodes)
    sources, errors = {}, []
    for node in nodes:
        try:
            find = _clone if image.template else _installation
            sources[node] = find(planning, name, image, request, node)
            for disk in request.disks or ():
                if disk.storage:
                    _storage(planning, node, disk.storage, "images")
        except TenureError as error:
            sources.pop(node, None)
            errors.append(error)
    if not sources:
        raise min(errors, key=lambda error: error.code == "wrong_node")
    return sources


def _usable_nodes(planning: Planning, asked: str | None) -> list[str]:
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


def _storage(planning: Planning, node: str, name: str, content: str) -> Storage:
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
    raise InvalidError(
        "no_template",
        f"The image {name} names {wanted}, and the token sees no such VM template.",
        "Run `tenure doctor`.",
    )


def _clone(planning: Planning, name: str, image: Image, request: VmRequest, node: str) -> Source:
    there = planning.cluster.ask(storages, node, "images,iso")
    templates = _templates(planning, name, image)
    target = _storage(planning, node, request.storage, "images") if request.storage else None

    def reaches(template: Guest) -> bool:
        # A mounted ISO and the cloud-init drive count too.
        used = [there.get(drive.storage) for drive in template.drives if drive.storage]
        return all(s and s.shared for s in used) and (target is None or target.shared)

    own_copy = (template for template in templates if template.ref.node == node)
    template = next(own_copy, None) or next(filter(reaches, templates), None)
    if template is None:
        homes = ", ".join(sorted({template.ref.node for template in templates}))
        raise RefusedError(
            "wrong_node",
            f"{name} cannot be cloned onto {node}: its template is on {homes}, and it or the "
            "clone would be on local storage.",
            "Leave the node out, or give that node its own copy of the template.",
        )
    homes_of_disks = [disk.storage or "" for disk in template.disks.values()]
    links = not any(
        there[home].type in ("lvm", "iscsi", "iscsidirect")
        for home in homes_of_disks
        if home in there
    )
    full = request.full if request.full is not None else bool(target) or not links
    if not full and (target or not links):
        why = "stays on its template's storage" if target else "is not possible on that storage"
        raise InvalidError("bad_value", f"A linked clone {why}.", "Ask for a full clone.")
    fixed = {
        "full": full,
        "storage": request.storage,
        "target": node if node != template.ref.node else None,
    }
    written = target or next((there[home] for home in homes_of_disks if home in there), None)
    return Source(
        node,
        template,
        lambda vmid, params: calls.clone(template.ref, {"newid": vmid, **fixed, **params}),
        template.ref,
        copies_to=_queue_name(written, node) if full and written else None,
    )


def _queue_name(storage: Storage, node: str) -> str:
    return storage.name if storage.shared else f"{storage.name} on {node}"


def _installation(
    planning: Planning, name: str, image: Image, request: VmRequest, node: str
) -> Source:
    kind: Kind = "qemu" if image.iso else "lxc"
    if request.storage is None or request.disk is None:
        raise InvalidError(
            "bad_value",
            f"The image {name} needs a storage and a disk size.",
            "Give them in the request, or with the image in the site file.",
        )
    _storage(planning, node, request.storage, "images" if image.iso else "rootdir")
    network = planning.site.networks.get(request.network or "")
    place = f"bridge={network.bridge if network else 'vmbr0'}"
    place += f",tag={network.vlan}" if network and network.vlan else ""
    disk = f"{request.storage}:{request.disk / GIB:.10g}"
    if image.iso:
        slot, iso = "scsi0", _volume(planning, node, image.iso, "iso")
        # Proxmox would take what stands before a bare `=` for the name of an option.
        iso = f"file={iso}" if "=" in iso else iso
        config = _ISO_HARDWARE | {
            "ide2": f"{iso},media=cdrom",
            "net0": f"virtio,{place}",
            "boot": "order=scsi0;ide2",
            "memory": "2048",
        }
    else:
        slot = "rootfs"
        config = {
            "ostemplate": _volume(planning, node, str(image.ostemplate), "vztmpl"),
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
    there = [
        volume
        for storage in planning.cluster.ask(storages, node, content)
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
