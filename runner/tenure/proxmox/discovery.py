"""What only `init` and `doctor` ask a cluster."""

import hashlib
import ssl
from dataclasses import dataclass

from tenure.errors import InvalidError
from tenure.model.cluster import ProxmoxAccess
from tenure.proxmox.client import Proxmox
from tenure.proxmox.connection import unreachable
from tenure.proxmox.tls import NotConnectedError, peer_certificate

LOCAL_ZONE = "localnetwork"


@dataclass(frozen=True)
class Certificate:
    fingerprint: str
    """SHA-256, as Proxmox shows it."""
    trusted: bool
    """Whether this machine's own CAs vouch for it."""


def certificate_of(access: ProxmoxAccess) -> Certificate:
    """The certificate of the first URL. Shake hands, and send nothing."""
    try:
        try:
            der, trusted = peer_certificate(access, verify=True), True
        except NotConnectedError as error:
            if not isinstance(error.cause, ssl.SSLCertVerificationError):
                raise
            der, trusted = peer_certificate(access, verify=False), False
    except NotConnectedError as error:
        raise unreachable(access, {access.url[0]: str(error)}) from None
    return Certificate(hashlib.sha256(der).digest().hex(":").upper(), trusted)


@dataclass(frozen=True)
class Version:
    text: str
    major: int


def version(proxmox: Proxmox) -> Version:
    answer = proxmox.api.get("version")
    text = str(answer.get("version", "")) if isinstance(answer, dict) else ""
    if not (major := text.partition(".")[0]).isdecimal():
        raise InvalidError(
            "not_proxmox", f"{proxmox.api.url} does not report its version.", "Check the URL."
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
