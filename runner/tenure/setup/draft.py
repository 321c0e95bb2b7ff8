"""The site file that `init` writes."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tenure.errors import InvalidError
from tenure.files import unwritable
from tenure.model.site import Site
from tenure.model.textfile import read_secret
from tenure.model.validation import validate
from tenure.model.yamlfile import parse_yaml
from tenure.proxmox.guest import Guest

TOKEN_FILE = "token"
_USUAL_LOGINS = ("debian", "ubuntu", "rocky", "almalinux", "fedora", "centos", "alpine")

_TEXT = """\
# The site file of tenure. Run `tenure doctor` after each change.
version: 1

proxmox:
{access}
  vmids: 8000-8999  # for new VMs; those in use are skipped
{runner}
# Admins act for everyone, adopt existing guests, and run `reap`.
admins: [{admin}]

# The only things that a VM can start from.
images:
{images}

sizes:
  small: {{cores: 1, memory: 1G}}
  medium: {{cores: 2, memory: 4G}}
  large: {{cores: 4, memory: 8G}}

defaults: {defaults}

{networks}

{safety}

# Nothing is limited and nothing expires until you say so.
# quotas:
#   default: {{vms: 5, cores: 16, memory: 32G, disk: 500G}}
# leases: {{default: 14d, max: 90d}}  # needs `tenure reap` in cron
"""
_NO_NETWORKS = """\
# With no networks, a VM keeps its template's NIC and uses DHCP.
# networks:
#   lan:
#     bridge: vmbr0
#     subnet: 192.0.2.0/24
#     gateway: 192.0.2.1
#     range: 192.0.2.50-192.0.2.99"""

_SAFETY = {
    "trash": ("24h", "a deleted VM can be brought back; needs `tenure reap` in cron"),
    "transfers": ("accept", "the receiver of a VM must agree"),
}

Values = Mapping[str, str | None]


@dataclass(frozen=True)
class Draft:
    access: Values
    admin: str
    templates: Sequence[Guest]
    network: Values
    storage: str | None = None
    engine: str | None = None
    safety: Values = field(default_factory=dict)

    @property
    def text(self) -> str:
        images = _images(self.templates)
        return _TEXT.format(
            access=_block({**self.access, "token_secret_file": TOKEN_FILE}, 2),
            runner=f"\nrunner: {_inline({'engine': self.engine})}\n" if self.engine else "",
            safety="\n".join(_safety_line(key, self.safety.get(key)) for key in _SAFETY),
            admin=_scalar(self.admin),
            images="\n".join(f"  {_scalar(name)}: {_inline(i)}" for name, i in images.items()),
            defaults=_inline({"image": next(iter(images)), "storage": self.storage}),
            networks=f"networks:\n  lan:\n{_block(self.network, 4)}"
            if self.network
            else _NO_NETWORKS,
        )

    def site(self) -> Site:
        """What the text will be read as."""
        return validate(Site, parse_yaml(self.text, "the new site file").data)

    def write(self, path: Path, secret: str) -> None:
        token = path.with_name(TOKEN_FILE)
        if not os.path.lexists(token):
            _create(token, f"{secret}\n", 0o600)
        elif read_secret(token) != secret:
            raise in_the_way(token)
        has_proxy_login = "@" in (self.access.get("proxy") or "")
        _create(path, self.text, 0o600 if has_proxy_login else 0o644)


def in_the_way(path: Path) -> InvalidError:
    return InvalidError(
        "exists",
        f"{path} already exists, and init does not overwrite files.",
        "Move it away, or name a file in another folder with --config.",
    )


def _create(path: Path, text: str, mode: int) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode), "wb") as file:
            file.write(text.encode())
    except OSError as error:
        raise unwritable(path, error) from None


def _safety_line(key: str, value: str | None) -> str:
    usual, remark = _SAFETY[key]
    return f"{key}: {_scalar(value)}  # {remark}" if value else f"# {key}: {usual}  # {remark}"


def _images(templates: Sequence[Guest]) -> dict[str, Values]:
    by_name: dict[str, list[Guest]] = defaultdict(list)
    for template in templates:
        usable = re.fullmatch(r"[a-zA-Z][\w.-]{0,50}", template.name, re.ASCII)
        by_name[template.name if usable else f"template-{template.ref.vmid}"].append(template)
    images: dict[str, Values] = {}
    for name, copies in by_name.items():
        # Namesakes on different nodes are copies, so that each node can clone its own.
        if len({copy.ref.node for copy in copies}) == len(copies) > 1:
            images[name] = {"template": name, "user": _login(copies[0])}
            continue
        for copy in copies:
            key = name if len(copies) == 1 else f"{name}-{copy.ref.vmid}"
            images[key] = {"template": str(copy.ref.vmid), "user": _login(copy)}
    return images


def _login(template: Guest) -> str:
    """Cloud-init makes whatever account is named, so a wrong guess does no harm."""
    if re.fullmatch(r"[a-z_][\w.-]{0,31}", own := template.text("ciuser"), re.ASCII):
        return own
    return next((name for name in _USUAL_LOGINS if name in template.name.lower()), "cloud-user")


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[\w/][\w./@-]*", text, re.ASCII) and text.lower() != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)


def _block(values: Values, indent: int) -> str:
    return "\n".join(f"{' ' * indent}{key}: {_scalar(v)}" for key, v in values.items() if v)


def _inline(values: Values) -> str:
    return "{" + ", ".join(f"{key}: {_scalar(v)}" for key, v in values.items() if v) + "}"
