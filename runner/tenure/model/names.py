"""Names that end up in URL paths, property strings and cloud-init's YAML.

Each is checked here, so nothing later has to escape it. A rule is Proxmox's own unless a comment
says why it is narrower. Where Proxmox sets no length, ours is 255, which bounds what is stored.
"""

import re
from collections.abc import Callable
from typing import Annotated

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_DNS_NAME = rf"(?=.{{1,253}}$){_LABEL}(?:\.{_LABEL})*"


def _matching(pattern: str, what: str, *, lower: bool = False) -> Callable[[str], str]:
    def check(text: str) -> str:
        name = text.strip(" \u00a0")
        if not (name.isprintable() and re.fullmatch(pattern, name, re.ASCII | re.IGNORECASE)):
            raise ValueError(f"{text[:80]!r} is not {what}")
        return name.lower() if lower else name

    return check


# It becomes the guest's host name, which has DNS's lengths. Digits alone would read as a VMID.
check_vm_name = _matching(
    rf"(?!\d+$){_DNS_NAME}",
    "a VM name: use letters, digits, hyphens and dots, start and end with a letter or a digit, "
    "and do not use only digits",
    lower=True,
)
check_user_name = _matching(
    r"\w[\w.@+-]{0,149}", "a user name: use letters, digits and _ . @ + - only"
)
check_key = _matching(r"\w[\w.-]{0,62}", "a name: use letters, digits and _ . - only")
# Narrower than mail allows: it goes into a notice's URL, where a comma would add a recipient.
check_email = _matching(rf"\w[\w.+'-]{{0,63}}@{_DNS_NAME}", "one e-mail address")
_check_template = _matching(r"\w[\w.-]{0,254}", "the VMID or the name of a template")
# Proxmox takes any text as a login, and writes it into cloud-init's YAML without quotes.
_check_login_characters = _matching(
    r"\w[\w.@-]{0,254}",
    "a login name: use letters, digits and _ . @ -, and start with a letter, a digit or _",
)
_check_domain = _matching(
    r"(?=.{1,254}$)\w[\w-]{0,62}(?:\.\w[\w-]{0,62})*\.?", "a domain name", lower=True
)
_check_storage = _matching(r"[a-z][\w.-]{0,253}[a-z0-9]", "the name of a storage")
_check_tag = _matching(r"\w[\w+.-]{0,254}", "a tag: use letters, digits and _ + . -", lower=True)
# Proxmox lists a file with a comma too, but in a drive's value the comma would start an option.
_check_volume = _matching(
    r"[a-z][\w.-]*:(?:iso|vztmpl)/[^/,]{1,255}|[^/,:]{1,255}",
    "a file name without a comma, or a volume such as local:iso/name.iso",
)
# Backups use the name vzdump, and Proxmox checks fewer disks for a snapshot that has it.
_check_snapshot = _matching(
    r"(?!(?:pending|(?-i:current|vzdump))$)[a-z][\w-]{1,39}",
    "a snapshot name: 2 to 40 letters, digits, _ or -, starting with a letter, "
    "and not current, pending or vzdump",
)


def _check_login(text: str) -> str:
    login = _check_login_characters(text)
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, login, (True, False))  # type: ignore[no-untyped-call]
    if tag != yaml.resolver.Resolver.DEFAULT_SCALAR_TAG:
        raise ValueError(f"{login!r} cannot be a login name: cloud-init would not read it as text")
    return login


def split_words(value: object) -> object:
    """Accept `a,b`, `a; b` and `[a, "b,c"]` alike."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | int) for item in items):
        return value
    return [word for item in items for word in re.split(r"[,;\s]+", str(item)) if word]


Words = BeforeValidator(split_words, json_schema_input_type=str | list[str | int])

VmName = Annotated[str, AfterValidator(check_vm_name)]
UserName = Annotated[str, AfterValidator(check_user_name)]
Key = Annotated[str, AfterValidator(check_key)]
Email = Annotated[str, AfterValidator(check_email)]
TemplateName = Annotated[str, AfterValidator(_check_template)]
Login = Annotated[str, AfterValidator(_check_login)]
Domain = Annotated[str, AfterValidator(lambda text: _check_domain(text).removesuffix("."))]
StorageName = Annotated[str, AfterValidator(_check_storage)]
Tag = Annotated[str, AfterValidator(_check_tag)]
Volume = Annotated[str, AfterValidator(_check_volume)]
SnapshotName = Annotated[str, AfterValidator(_check_snapshot)]
Vmid = Annotated[int, Field(ge=100, le=999_999_999)]


def _disk_slot(text: str) -> str:
    slot = text.strip().lower()
    if not re.fullmatch(r"(?:scsi|virtio|sata|ide|mp|unused)(?:0|[1-9][0-9]{0,2})", slot):
        raise ValueError(f"{text[:40]!r} is not a disk slot such as scsi1")
    return slot


DiskSlot = Annotated[str, AfterValidator(_disk_slot)]
