"""Config values: what Proxmox accepts, and the form in which it keeps them."""

import hashlib
import re
from typing import Any
from urllib.parse import unquote

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from fakepve import PveError
from fakepve.lxc import normalise, split_props
from fakepve.qemu import with_mac
from fakepve.routing import param_error

from tenure_demo.standin.base import Values

NIC = re.compile(r"net\d+")
CLOUD_INIT = re.compile(
    r"ci(user|password|type|custom|upgrade)|sshkeys|nameserver|searchdomain|ipconfig\d+"
)
_CPU_TYPE = re.compile(
    r"host|max|486|athlon|phenom|core2?duo|pentium[23]?|(kvm|qemu)(32|64)|x86-64-v(2|2-AES|3|4)"
    r"|Opteron_G[1-5]|a64fx|cortex-a\d+|neoverse-[nv]\d"
    r"|(Conroe|Penryn|Nehalem|Westmere|(Sandy|Ivy)Bridge|Haswell|Broadwell|Cooperlake|KnightsMill"
    r"|(Sky|Ice)lake-(Client|Server)|Cascadelake-Server|(Sapphire|Granite)Rapids"
    r"|(Sierra|Clearwater)Forest|EPYC(-Rome|-Milan|-Genoa|-Turin)?)(-noTSX)?(-IBRS|-IBPB)?(-v\d)?"
)


def stored(key: str, value: Any) -> Any:
    if NIC.fullmatch(key):
        return with_mac(value)
    if key == "tags":
        return normalise(key, value)
    if key == "description":
        return value.rstrip()
    if key == "cipassword" and not value.startswith("$"):
        return "$5$" + hashlib.sha256(value.encode()).hexdigest()
    return str(value) if key in ("memory", "agent") else value


def shown(config: Values) -> Values:
    return config | {"cipassword": "*" * 10} if config.get("cipassword") else dict(config)


def with_pending(config: Values, pending: Values) -> Values:
    return {key: value for key, value in (config | pending).items() if value is not None}


def check_ssh_keys(encoded: str) -> None:
    for line in unquote(encoded).split("\n"):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                load_ssh_public_key(line.strip().encode())
            except (ValueError, UnsupportedAlgorithm):
                raise PveError(500, "SSH public key validation error") from None


def check_cpu_type(cpu: str) -> None:
    first, options = split_props(cpu)
    name = options.get("cputype", first)
    if name and name.startswith("custom-"):
        cause = f"Custom cputype '{name.removeprefix('custom-')}' not found"
        raise param_error(cpu=f"invalid format - {cause}\n")
    if name and not _CPU_TYPE.fullmatch(name):
        cause = f"Built-in cputype '{name}' is not defined (missing 'custom-' prefix?)"
        raise param_error(cpu=f"invalid format - {cause}\n")


def check_balloon(config: Values) -> None:
    if config.get("balloon", 0) > int(str(config.get("memory", 512)).rpartition("=")[2]):
        raise PveError(500, "balloon value too large (must be smaller than assigned memory)")
