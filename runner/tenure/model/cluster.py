"""The `proxmox` part of the site file: how to reach the cluster, and what tenure may use of it."""

import re
from pathlib import Path
from typing import Annotated, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from tenure.model.names import Key, StorageName, Vmid, Words
from tenure.model.units import split_range
from tenure.model.validation import FieldError, Model

T = TypeVar("T", bound=int)

_TOKEN_ID = re.compile(r"[^\s:/]+@[\w.-]+![\w.-]+", re.ASCII)
_PROXY = re.compile(
    r"(?P<scheme>https?://)(?:[^\s/?#\\]*@)?"
    r"(?P<address>(?:[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?)/?",
    re.ASCII | re.IGNORECASE,
)


def _ascending(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] > ends[1]:
        raise ValueError("the range ends before it starts")
    return ends


Range = Annotated[
    tuple[T, T],
    BeforeValidator(split_range, json_schema_input_type=str),
    AfterValidator(_ascending),
]


def base_url(text: str) -> str:
    """Return `https://host[:port][/prefix]`. A bare host name gets Proxmox's port."""
    text = text.strip()
    parts = urlsplit(text if "://" in text else f"https://{text}")
    if parts.username or parts.password:
        raise ValueError(
            "the URL must not contain a user or a password; set those with their own keys"
        )
    if parts.scheme != "https" or not parts.hostname or parts.query or parts.port == 0:
        raise ValueError(f"{text!r} is not a URL such as https://pve1.example.org:8006")
    port = "" if parts.port or "://" in text else ":8006"
    return f"https://{parts.netloc}{port}{parts.path.rstrip('/').removesuffix('/api2/json')}"


def _fingerprint(text: str) -> str:
    digits = re.sub(r"[:\s]", "", text).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ValueError("it is not a SHA-256 fingerprint of 32 hexadecimal pairs")
    return digits


def _token_id(text: str) -> str:
    """Proxmox allows anything in a user's name but white space, `:` and `/`."""
    token_id = text.strip()
    if not (token_id.isprintable() and _TOKEN_ID.fullmatch(token_id)):
        raise ValueError("it is not a token ID such as tenure@pve!runner")
    if token_id.startswith("PVEAPIToken="):
        raise ValueError("it starts with PVEAPIToken=, which is not part of the ID")
    return token_id


def is_token_id(login: str) -> bool:
    """Whether a login names a token. A user's own name may hold a `!` too, before its realm."""
    return "!" in login.rpartition("@")[2]


def _proxy(secret: SecretStr) -> SecretStr:
    """No error repeats the text, which may hold a password."""
    text = secret.get_secret_value().strip()
    url = text if "://" in text else f"http://{text}"
    if not (match := _PROXY.fullmatch(url)) or not 0 < int(match["port"] or 1) < 2**16:
        raise ValueError(
            "it is not an HTTP proxy such as http://proxy.example.org:3128 "
            "(in a password, write / ? # and a space as %2F %3F %23 and %20)"
        )
    return SecretStr(url)


class ProxmoxAccess(Model):
    url: Annotated[tuple[Annotated[str, AfterValidator(base_url)], ...], Words, Field(min_length=1)]
    token_id: Annotated[str, AfterValidator(_token_id)] | None = None
    token_secret_file: Path | None = None
    user: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    fingerprint: Annotated[str, AfterValidator(_fingerprint)] | None = None
    insecure: bool = False
    proxy: Annotated[SecretStr, AfterValidator(_proxy)] | None = None
    pool: Annotated[str, Field(pattern=r"^[\w.-]+(/[\w.-]+){0,2}$")] | None = None
    vmids: Range[Vmid] = (8000, 8999)
    nodes: Annotated[tuple[Key, ...], Words] | None = None
    storages: Annotated[tuple[StorageName, ...], Words] | None = None
    overcommit: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    parallel: Annotated[int, Field(ge=1, le=64)] = 8
    full_clones: Annotated[int, Field(ge=1, le=64)] = 2
    """How many full clones write one storage at a time, over all jobs."""

    @property
    def proxy_address(self) -> str | None:
        """The proxy without its login, fit for a message."""
        match = self.proxy and _PROXY.fullmatch(self.proxy.get_secret_value())
        return f"{match['scheme'].lower()}{match['address']}" if match else None

    @model_validator(mode="after")
    def _one_way_of_each(self) -> Self:
        if bool(self.token_id) == bool(self.user):
            raise FieldError(("token_id",), "or user is required, but not both")
        if sum(map(bool, (self.ca_file, self.fingerprint, self.insecure))) > 1:
            raise FieldError((), "may have only one of ca_file, fingerprint and insecure")
        return self
