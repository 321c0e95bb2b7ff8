"""Finds out, before any write, whether a template's clone can be made and started."""

import re
from collections.abc import Iterator, Mapping

from tenure.errors import InvalidError
from tenure.lifecycle.planning.cluster_cache import ClusterCache
from tenure.lifecycle.planning.planning import Planning
from tenure.proxmox import properties, spelling
from tenure.proxmox.errors import ForbiddenError, ProxmoxError
from tenure.proxmox.guest import Guest
from tenure.proxmox.storage import volumes

_REPLACED_BY_SNIPPET = {"user": "the login and keys", "network": "the address"}


def check_template(
    planning: Planning, template: Guest, options: Mapping[str, str], node: str
) -> None:
    """Proxmox copies `args`, `hookscript` and serial ports for anybody, so they pass."""
    _check_drives(planning, template)
    _check_devices(planning, template)
    for key, volume, content in _files(template, options):
        if _exists(planning.cluster, node, volume, content) is False:
            raise _unusable(template, key, f"needs {volume}, which {node} does not have")


def snippet_warnings(template: Guest, options: Mapping[str, str]) -> list[str]:
    snippets = properties.parse(options.get("cicustom", template.text("cicustom")))
    return [
        f"The template's cicustom {kind} data replaces {lost} that tenure sets."
        for kind, lost in _REPLACED_BY_SNIPPET.items()
        if kind in snippets
    ]


def freeze_warnings(template: Guest, options: Mapping[str, str]) -> list[str]:
    if properties.flag(options.get("freeze", template.text("freeze"))):
        return ["With the option freeze, the VM starts paused. `tenure start` resumes it."]
    return []


def hidden_snippets(
    cluster: ClusterCache, template: Guest, options: Mapping[str, str]
) -> list[str]:
    """The snippets of which the token cannot tell whether they exist."""
    return [
        volume
        for _, volume, content in _files(template, options)
        if content == "snippets" and _exists(cluster, template.ref.node, volume, content) is None
    ]


def _check_drives(planning: Planning, template: Guest) -> None:
    for drive in template.drives:
        if drive.volume == "cdrom":
            if "Sys.Console" not in planning.cluster.privileges("/"):
                why = "is the node's physical CD drive, which needs Sys.Console on /"
                raise _unusable(template, drive.slot, why)
        elif drive.volume != "none" and not drive.storage:
            why = (
                f"is {drive.volume} on its node, "
                "and Proxmox can only clone disks that are on a storage"
            )
            raise _unusable(template, drive.slot, why)


def _check_devices(planning: Planning, template: Guest) -> None:
    if planning.site.proxmox.user == "root@pam":
        return
    for key in sorted(template.config):
        if not (match := re.fullmatch(r"(hostpci|usb|virtiofs|rng)\d+", key)):
            continue
        device = spelling.parts(key, template.text(key))
        if device.get("host", "spice").lower() != "spice":
            raise _unusable(template, key, "is a device of its node, which only root may clone")
        path = _mapping_path(match[1], device)
        if path and "Mapping.Use" not in planning.cluster.privileges(path):
            raise InvalidError(
                "missing_privilege",
                f"The token lacks Mapping.Use on {path}, needed for {key} of "
                f"template {template.ref.vmid}.",
                f"An admin can grant it the role PVEMappingUser on {path}.",
            )


def _mapping_path(kind: str, device: Mapping[str, str]) -> str | None:
    if kind == "rng":
        return "/mapping/hwrng" if device.get("source") == "/dev/hwrng" else None
    if kind == "virtiofs":
        return f"/mapping/dir/{device.get('dirid')}"
    name = device.get("mapping")
    return name and f"/mapping/{kind.removeprefix('host')}/{name}"


def _files(template: Guest, options: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """The key, volume and kind of content of each file that the clone needs in order to start."""
    clone = Guest(template.ref, {**template.config, **options})
    for drive in clone.drives:
        if drive.is_cdrom and drive.volume.partition(":")[2].startswith("iso/"):
            yield drive.slot, drive.volume, "iso"
    for volume in properties.parse(clone.text("cicustom")).values():
        yield "cicustom", volume, "snippets"
    if script := clone.text("hookscript"):
        yield "hookscript", script, "snippets"


def _exists(cluster: ClusterCache, node: str, volume: str, content: str) -> bool | None:
    """None if the token cannot tell."""
    storage = volume.partition(":")[0]
    try:
        there = cluster.ask(volumes, node, storage, content)
    except ForbiddenError:
        return None
    except ProxmoxError:
        return False  # The storage is gone, disabled or down.
    if there or content == "iso":
        return volume in there
    # Proxmox lists snippets only to those who may change the storage itself.
    sees_all = "Datastore.Allocate" in cluster.privileges(f"/storage/{storage}")
    return False if sees_all else None


def _unusable(template: Guest, key: str, why: str) -> InvalidError:
    vmid = template.ref.vmid
    return InvalidError(
        "unusable_template",
        f"Template {vmid} cannot be used: its {key} {why}.",
        f"An admin can correct that, or run `qm set {vmid} --delete {key}` on {template.ref.node}.",
    )
