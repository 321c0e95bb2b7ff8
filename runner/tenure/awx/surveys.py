"""The questions of each workflow, from the site's catalog and limits.

Only the image has a default. AWX would send any other as an answer, and an answer outranks what
the site, a size or an address implies.
"""

from collections.abc import Iterable
from typing import Any

from tenure.model.site import Site

Question = dict[str, Any]

_LONGEST_NAME = 253


def for_create(site: Site) -> list[Question]:
    image = _choice("base_image", "Image", "What the VM starts from.", site.images, required=True)
    if default := site.defaults.image or (len(site.images) == 1 and next(iter(site.images))):
        image[0]["default"] = default
    steps = site.provision.steps if site.provision else ()
    return [
        _text("vm_name", "Name", "Letters, digits and hyphens.", _LONGEST_NAME, required=True),
        *image,
        *_settings(site, "the site's default"),
        *_lease(site),
        *_choice(
            "provision",
            "Provisioning",
            "Provisioning steps to run on the new VM.",
            steps,
            kind="multiselect",
        ),
        *_choice(
            "node",
            "Node",
            "If empty, the node with the most free memory is used.",
            site.proxmox.nodes or (),
        ),
        *_choice(
            "storage",
            "Storage",
            "If empty, the image's default is used.",
            site.proxmox.storages or (),
        ),
        _number("vmid", "VMID", "If empty, the next free one is used.", site.proxmox.vmids),
    ]


def for_configure(site: Site) -> list[Question]:
    return [*which_vm(site), *_settings(site, "unchanged")]


def for_renew(site: Site) -> list[Question]:
    return [*which_vm(site), *_lease(site)]


def for_rebuild(site: Site) -> list[Question]:
    templates = (name for name, image in site.images.items() if image.template)
    about = "If the VM has snapshots, it is rebuilt only if you choose yes."
    return [
        *which_vm(site),
        *_choice("base_image", "Image", "If empty, its current image is used.", templates),
        *_choice("tenure_discard_snapshots", "Discard its snapshots", about, ("no", "yes")),
    ]


def for_snapshot(site: Site) -> list[Question]:
    about = "A letter, then letters, digits, - and _."
    return [*which_vm(site), _text("tenure_snapshot", "Snapshot", about, 40, required=True)]


def for_undelete(site: Site) -> list[Question]:
    new_name = _text(
        "tenure_new_name", "New name", "Needed only if its old name is taken.", _LONGEST_NAME
    )
    return [*which_vm(site), new_name]


def for_offer(site: Site) -> list[Question]:
    receiver = _text("tenure_to", "Receiver", "Their user name.", _LONGEST_NAME, required=True)
    return [*which_vm(site), receiver]


def for_list(_: Site) -> list[Question]:
    return [_text("vm_name", "Name", "If empty, all of your VMs are listed.", _LONGEST_NAME)]


def which_vm(_: Site) -> list[Question]:
    return [
        _text("vm_name", "Name", "Give the VM's name, or its VMID below.", _LONGEST_NAME),
        # An adopted VM may lie outside the site's range.
        _number("vmid", "VMID", "Instead of the name.", (0, 999_999_999)),
    ]


def _settings(site: Site, if_empty: str) -> list[Question]:
    empty, limits = f"If empty: {if_empty}.", site.limits
    questions = [
        *_choice("size", "Size", f"Cores and memory below override the size. {empty}", site.sizes),
        _number("cores", "Cores", empty, limits.cores or (1, 8192)),
        _number("memory", "Memory (MiB)", empty, limits.memory or (16, 2**26)),
        *_choice("network", "Network", empty, site.networks),
    ]
    if any(network.subnet for network in site.networks.values()):
        questions.append(_text("ip_address", "Address", "If empty, tenure assigns it.", 45))
    return [
        *questions,
        _text("username", "Login", f"The account in the VM. {empty}", 32),
        _text(
            "publickey", "SSH public keys", f"One key on each line. {empty}", 16384, kind="textarea"
        ),
    ]


def _lease(site: Site) -> list[Question]:
    terms = site.leases
    usual = f" If empty: {terms.default or terms.max}. At most: {terms.max}." if terms else ""
    return [_text("lease", "Lease", f"Such as 7d, 2w or a date.{usual}", 32)]


def _text(
    variable: str, name: str, about: str, most: int, *, kind: str = "text", required: bool = False
) -> Question:
    # AWX lets an empty text pass as a required answer, unless it has a least length.
    return _question(kind, variable, name, about, required) | {"min": int(required), "max": most}


def _number(variable: str, name: str, about: str, bounds: tuple[int, int]) -> Question:
    return _question("integer", variable, name, about, False) | {"min": bounds[0], "max": bounds[1]}


def _choice(
    variable: str,
    name: str,
    about: str,
    choices: Iterable[str],
    *,
    kind: str = "multiplechoice",
    required: bool = False,
) -> list[Question]:
    """No question, if the site has nothing to choose from."""
    offered = list(choices)
    question = _question(kind, variable, name, about, required) | {"choices": offered}
    return [question] if offered else []


def _question(kind: str, variable: str, name: str, about: str, required: bool) -> Question:
    return {
        "variable": variable,
        "type": kind,
        "question_name": name,
        "question_description": about,
        "required": required,
    }
