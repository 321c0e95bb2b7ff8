"""What only `init` and `doctor` ask a cluster."""

import hashlib
import socket
import ssl
from dataclasses import dataclass
from urllib.parse import urlsplit

from tenure.errors import InvalidError
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import UnreachableError

LOCAL_ZONE = "localnetwork"
_HANDSHAKE_SECONDS = 10


@dataclass(frozen=True)
class Certificate:
    fingerprint: str
    """SHA-256, as Proxmox shows it."""
    trusted: bool
    """Whether this machine's own CAs vouch for it."""


def certificate_of(url: str) -> Certificate:
    """Shake hands, and send nothing."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    try:
        try:
            return Certificate(_fingerprint(url, context), trusted=True)
        except ssl.SSLCertVerificationError:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            return Certificate(_fingerprint(url, context), trusted=False)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnreachableError(f"Proxmox cannot be reached at {url} ({reason}).") from None


def _fingerprint(url: str, context: ssl.SSLContext) -> str:
    parts = urlsplit(url)
    with (
        socket.create_connection((parts.hostname, parts.port or 443), _HANDSHAKE_SECONDS) as plain,
        context.wrap_socket(plain, server_hostname=parts.hostname) as secure,
    ):
        return hashlib.sha256(secure.getpeercert(binary_form=True) or b"").digest().hex(":").upper()


@dataclass(frozen=True)
class Version:
    text: str
    major: int


def version(proxmox: Proxmox) -> Version:
    answer = proxmox.api.get("version")
    text = str(answer.get("version", "")) if isinstance(answer, dict) else ""
    if not (major := text.partition(".")[0]).isdecimal():
        raise InvalidError(
            "not_proxmox", f"{proxmox.api.url} does not tell its version.", "Check the URL."
        )
    return Version(text, int(major))


def roles(proxmox: Proxmox) -> dict[str, set[str]]:
    """Every role of the cluster with its privileges. Any login may read them."""
    return {
        row["roleid"]: set(str(row.get("privs") or "").split(","))
        for row in proxmox.api.get("access", "roles")
    }


def pools(proxmox: Proxmox) -> set[str]:
    """The pools on which the token has Pool.Audit."""
    return {row["poolid"] for row in proxmox.api.get("pools")}


def bridges(proxmox: Proxmox, node: str) -> dict[str, bool]:
    """The bridges that the token may see on a node, and for each whether it is an SDN VNet."""
    rows = proxmox.api.get("nodes", node, "network", type="any_bridge")
    return {row["iface"]: row.get("type") == "vnet" for row in rows}


def acl_paths(proxmox: Proxmox) -> list[str]:
    """The paths on which the token holds anything."""
    return sorted(proxmox.api.get("access", "permissions"))
