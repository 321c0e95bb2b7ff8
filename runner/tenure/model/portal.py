"""The site file's `portal` section."""

from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from tenure.model.names import UserName
from tenure.model.validation import Model

NOVNC_ENTRY = "core/rfb.js"
"""The file of noVNC that the console's page imports."""

_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ip_address(host or "").is_loopback
    return host == "localhost"


def check_private_url(text: str) -> str:
    """Refuse an address to which a password or a cookie would travel in the clear."""
    parts = urlsplit(text)
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or parts.username or " " in text:
        raise ValueError(f"{text!r} is not an address such as https://vms.example.org")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ValueError(f"{text!r} must start with https://, unless it is a loopback address")
    return text


def _origin(text: str) -> str:
    """Return it as a browser writes it in the Origin header."""
    parts = urlsplit(check_private_url(text.strip()))
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError(f"{text!r} has a path, and the portal needs a host name of its own")
    host = parts.netloc.lower()
    if parts.port == _DEFAULT_PORTS[parts.scheme]:
        host = host.rpartition(":")[0]
    return f"{parts.scheme}://{host}"


class OpenId(Model):
    issuer: Annotated[str, AfterValidator(check_private_url)]
    client_id: Annotated[str, Field(min_length=1)]
    client_secret_file: Path | None = None
    """Without one the portal is a public client."""
    user_claim: Annotated[str, Field(min_length=1)]
    """It has no default, since people can edit some of their claims."""


class Portal(Model):
    url: Annotated[str, AfterValidator(_origin)] | None = None
    secret_file: Path | None = None
    oidc: OpenId | None = None
    admin_subjects: dict[UserName, str] = Field(default_factory=dict)
    novnc: Path = Path("/usr/share/novnc")
    max_jobs: Annotated[int, Field(ge=1)] = 16
    """How many one `serve` runs at the same time."""
