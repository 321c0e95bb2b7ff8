"""Public keys as people paste them, and the key that tenure derives for each VM."""

import base64
import binascii
import hmac
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator

from tenure.errors import InvalidError
from tenure.model.textfile import read_text

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_FIELDS_IN_KEY = {
    "ssh-ed25519": 2,
    "ssh-rsa": 3,
    "ecdsa-sha2-nistp256": 3,
    "ecdsa-sha2-nistp384": 3,
    "ecdsa-sha2-nistp521": 3,
    "sk-ssh-ed25519@openssh.com": 3,
    "sk-ecdsa-sha2-nistp256@openssh.com": 4,
}
# What sshd allows in front of a key in authorized_keys.
_OPTION = re.compile(
    r"(?:no-)?(?:(?:agent|port|x11)-forwarding|pty|user-rc|touch-required|verify-required)"
    r"|cert-authority|command|environment|expiry-time|from|permitlisten|permitopen|principals"
    r"|restrict|tunnel",
    re.IGNORECASE,
)


def parse_keys(value: object) -> tuple[str, ...]:
    """Return each key as `type base64`. No error repeats the text, which may be a private key.

    Comments are dropped, because Proxmox writes each line into YAML without quoting it.
    """
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("a key must be text; quote it if its comment contains a colon")
    text = "\n".join(str(item).rstrip() for item in items).replace("\ufeff", "")
    keys = [
        _parse_line(line.split(), number)
        for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    # Only an empty list means no keys. Empty text is a variable that was not set, or a bad paste.
    if items and not keys:
        raise ValueError("it contains no public key")
    return tuple(dict.fromkeys(keys))


def _parse_line(words: list[str], number: int) -> str:
    if words[0] not in _FIELDS_IN_KEY:
        raise ValueError(f"line {number} {_why_not_a_key(words)}")
    if len(words) < 2 or not _is_whole(words[0], words[1]):
        raise ValueError(f"the key on line {number} is incomplete, or is split across lines")
    if any(word.startswith("AAAA") and len(word) > 40 for word in words[2:]):
        raise ValueError(f"line {number} has more than one key; put each on its own line")
    return f"{words[0]} {words[1]}"


def _why_not_a_key(words: list[str]) -> str:
    if "PRIVATE" in words or words[0].startswith("PuTTY-User-Key"):
        return "is the start of a private key; give the public key (.pub)"
    if words[0] == "ssh-dss":
        return "is a DSA key, which is too weak and which OpenSSH no longer accepts"
    if words[0].endswith("-cert-v01@openssh.com"):
        return "is a certificate, which does not work in authorized_keys; give the key itself"
    # Dropping an option would let more people in. Passing it on would put its text into Proxmox's
    # unquoted YAML, and beside the gate's own options.
    options = re.sub(r'="(?:\\.|[^"\\])*"?', "", " ".join(words)).split()[0].split(",")
    if names := dict.fromkeys(filter(_OPTION.fullmatch, options)):
        return (
            f"has options in front of its key ({', '.join(names)}), which cannot be installed "
            "safely; give the key alone, or add the line inside the VM"
        )
    return "is not an OpenSSH public key such as ssh-ed25519 AAAA..."


def _is_whole(kind: str, encoded: str) -> bool:
    """Whether the blob is exactly the length-prefixed fields that its type calls for."""
    fields = []
    try:
        blob = base64.b64decode(encoded, validate=True)
        while blob:
            (length,) = struct.unpack_from(">I", blob)
            if len(blob) < 4 + length:
                return False
            fields.append(blob[4 : 4 + length])
            blob = blob[4 + length :]
    except (binascii.Error, struct.error, ValueError):
        return False
    return len(fields) == _FIELDS_IN_KEY[kind] and fields[0] == kind.encode()


def local_public_keys() -> tuple[str, ...]:
    """The usable keys in the caller's own `~/.ssh/id_*.pub`."""
    keys: list[str] = []
    with suppress(OSError, RuntimeError):
        for path in sorted(Path.home().glob(".ssh/id_*.pub")):
            with suppress(ValueError, InvalidError):
                keys += parse_keys(read_text(path))
    return tuple(dict.fromkeys(keys))


def provisioning_key(secret: str, marker: str) -> "Ed25519PrivateKey":
    """The key that opens one VM and no other. Stored VMs depend on this derivation."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    seed = hmac.digest(secret.encode(), f"tenure provisioning key {marker}".encode(), "sha256")
    return Ed25519PrivateKey.from_private_bytes(seed)


def provisioning_public_key(secret: str, marker: str) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    public = provisioning_key(secret, marker).public_key()
    return public.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


SshKeys = Annotated[
    tuple[str, ...], BeforeValidator(parse_keys, json_schema_input_type=str | list[str])
]
