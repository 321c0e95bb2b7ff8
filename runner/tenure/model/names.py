"""Names that end up in URL paths, property strings and cloud-init's YAML.

Each is checked against a list of allowed characters here, so nothing later has to escape it.
"""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_DNS_NAME = rf"(?=.{{1,253}}$){_LABEL}(?:\.{_LABEL})*"


def _matching(pattern: str, what: str, *, lower: bool = False) -> Callable[[str], str]:
    def check(text: str) -> str:
        name = text.strip(" \u00a0")
        if not re.fullmatch(pattern, name, re.ASCII | re.IGNORECASE):
            raise ValueError(f"{text[:80]!r} is not {what}")
        return name.lower() if lower else name

    return check


check_vm_name = _matching(
    rf"(?!\d+$){_DNS_NAME}",
    "a VM name: use letters, digits, inner hyphens and dots, and not digits alone",
    lower=True,
)
check_user_name = _matching(
    r"\w[\w.@+-]{0,149}", "a user name: use letters, digits and _ . @ + - only"
)
_check_key = _matching(r"\w[\w.-]{0,62}", "a name: use letters, digits and _ . - only")
_check_login = _matching(
    r"[a-z_][\w.-]{0,31}", "a login name: start with a letter, then use letters, digits and _ . -"
)
_check_domain = _matching(_DNS_NAME, "a domain name", lower=True)
_check_storage = _matching(r"[a-z][\w.-]{0,62}[a-z0-9]", "the name of a storage")
_check_tag = _matching(r"\w[\w+.-]{0,63}", "a tag: use letters, digits and _ + . -", lower=True)
_check_volume = _matching(
    r"(?:[a-z][\w.-]*:(?:iso|vztmpl)/)?\w[\w.+=-]*",
    "a file name, or a volume such as local:iso/name.iso",
)
_check_snapshot = _matching(
    r"(?!(?:current|pending|vzdump)$)[a-z][\w-]{1,39}",
    "a snapshot name: 2 to 40 letters, digits, _ or -, starting with a letter, and not 'current'",
)


def split_words(value: object) -> object:
    """Accept `a,b`, `a; b` and `[a, "b,c"]` alike."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | int) for item in items):
        return value
    return [word for item in items for word in re.split(r"[,;\s]+", str(item)) if word]


Words = BeforeValidator(split_words, json_schema_input_type=str | list[str | int])

VmName = Annotated[str, AfterValidator(check_vm_name)]
UserName = Annotated[str, AfterValidator(check_user_name)]
Key = Annotated[str, AfterValidator(_check_key)]
Login = Annotated[str, AfterValidator(_check_login)]
Domain = Annotated[str, AfterValidator(_check_domain)]
StorageName = Annotated[str, AfterValidator(_check_storage)]
Tag = Annotated[str, AfterValidator(_check_tag)]
Volume = Annotated[str, AfterValidator(_check_volume)]
SnapshotName = Annotated[str, AfterValidator(_check_snapshot)]
Vmid = Annotated[int, Field(ge=100, le=999_999_999)]
