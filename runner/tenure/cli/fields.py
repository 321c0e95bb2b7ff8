"""The fields of a VM request, as flags."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from tenure.cli import lazy
from tenure.cli.options import Text, Texts, option
from tenure.errors import InvalidError

if TYPE_CHECKING:
    from tenure.cli.session import Session

Flag = bool | None
SshTimeout = Annotated[
    int | None, option("--timeout", metavar="SECONDS", help="Time for SSH to answer (300).")
]

_KEY_MATERIAL = re.compile(r"\n|AAAA|PRIVATE KEY|^\s*(?:ssh|ecdsa|sk)-\S+\s")
_SECOND_META_KEY = re.compile(r"[, ](?:service|instance|(?:sub)?component|fostack|environment)=")


@dataclass(frozen=True)
class Fields:
    """What both `create` and `configure` take."""

    size: Annotated[Text, option(metavar="NAME", help="A size from `tenure catalog`.")] = None
    cores: Annotated[Text, option(metavar="N", help="Cores in each socket.")] = None
    sockets: Annotated[Text, option(metavar="N", help="Sockets.")] = None
    vcpus: Annotated[Text, option(metavar="N", help="Cores plugged in at boot; 0 is all.")] = None
    memory: Annotated[Text, option(metavar="SIZE", help="Such as 2G. A number is MiB.")] = None
    balloon: Annotated[Text, option(metavar="SIZE", help="Least memory; 0 is off.")] = None
    disk: Annotated[Text, option(metavar="SIZE", help="Grow the boot disk. A number is GiB.")] = (
        None
    )
    disks: Annotated[
        Texts,
        option("--disks", metavar="SIZE[,K=V]", help="One more disk: storage, bus, cache. Repeat."),
    ] = None
    network: Annotated[Text, option(metavar="NAME", help="A network of the catalog.")] = None
    ip: Annotated[Text, option(metavar="ADDRESS", help="Or dhcp. Default: the next free.")] = None
    gateway: Annotated[Text, option(metavar="ADDRESS", help="Admins: another gateway.")] = None
    nameserver: Annotated[Texts, option(metavar="ADDRESS", help="A DNS server. Repeat.")] = None
    searchdomain: Annotated[Texts, option(metavar="DOMAIN", help="A DNS search domain.")] = None
    firewall: Annotated[Flag, option("--firewall/--no-firewall", help="Proxmox's firewall.")] = None
    user: Annotated[Text, option(metavar="LOGIN", help="The login that cloud-init makes.")] = None
    ssh_keys: Annotated[
        Texts, option("--ssh-key", metavar="KEY", help="A public key, its file, or -. Repeat.")
    ] = None
    password: Annotated[bool, option("--password", help="Ask for the login's password.")] = False
    password_file: Annotated[Text, option(metavar="FILE", help="Read it from a file, or -.")] = None
    generate_password: Annotated[
        bool, option("--generate-password", help="Make a random one, and print it once.")
    ] = False
    agent: Annotated[Flag, option("--agent/--no-agent", help="The QEMU guest agent.")] = None
    boot: Annotated[Text, option(metavar="ORDER", help="Such as scsi0,net0.")] = None
    vga: Annotated[Text, option(metavar="TYPE", help="Such as std or serial0.")] = None
    onboot: Annotated[Flag, option("--onboot/--no-onboot", help="Start with its node.")] = None
    tags: Annotated[Texts, option("--tags", "--tag", metavar="A,B", help="All its tags.")] = None
    notes: Annotated[Text, option(metavar="TEXT", help="Its notes in Proxmox.")] = None
    meta: Annotated[
        Texts, option(metavar="KEY=VALUE", help="Inventory metadata; KEY= removes. Repeat.")
    ] = None
    team: Annotated[Text, option("--team", metavar="TEAM", help="Give it to a team, or none.")] = (
        None
    )
    power: Annotated[Text, option(metavar="STATE", help="running or stopped.")] = None
    options: Annotated[
        Texts,
        option("--options", "--option", metavar="KEY=VALUE", help="Admins: a raw Proxmox key."),
    ] = None

    def as_request(self, session: "Session") -> dict[str, Any]:
        request: dict[str, Any] = dict(vars(self)) | {"password": None, "password_file": None}
        request["generate_password"] = self.generate_password or None
        if self.generate_password and (self.password or self.password_file):
            message = "--generate-password contradicts a password of your own."
            raise InvalidError("usage", message, "Keep one.")
        if self.ssh_keys:
            request["ssh_keys"] = [key for text in self.ssh_keys for key in _keys(session, text)]
        if self.disks:
            request["disks"] = [
                _pairs("--disks", (p if "=" in p else f"size={p}" for p in disk.split(",")))
                for disk in self.disks
            ]
        # Other commas stay, as in an LDAP name.
        if joined := next(filter(_SECOND_META_KEY.search, self.meta or ()), None):
            hint = "Repeat --meta for each."
            raise InvalidError("bad_value", f"--meta {joined} holds several keys.", hint)
        for name in ("meta", "options"):
            request[name] = request[name] and _pairs(f"--{name}", request[name])
        if self.password_file:
            request["password"] = session.read(self.password_file).rstrip("\n")
        elif self.password:
            request["password"] = session.ask_password()
        return request


@dataclass(frozen=True)
class NewFields:
    """What only `create` takes."""

    image: Annotated[Text, option(metavar="NAME", help="An image from `tenure catalog`.")] = None
    lease: Annotated[Text, option(metavar="TIME", help="Such as 7d, a date, or never.")] = None
    vmid: Annotated[Text, option(metavar="N", help="Default: the next free.")] = None
    node: Annotated[Text, option(metavar="NAME", help="Default: the one with most room.")] = None
    storage: Annotated[Text, option(metavar="NAME", help="Where its disks go.")] = None
    full: Annotated[
        Flag, option("--full/--no-full", " /--linked", help="Default: linked if possible.")
    ] = None
    owner: Annotated[Text, option(metavar="USER", help="Admins, managers: its owner.")] = None
    no_start: Annotated[bool, option("--no-start", help="Leave it stopped.")] = False
    provision: Annotated[
        Texts, option("--provision", metavar="STEP", help="Run a step of the catalog. Repeat.")
    ] = None
    no_provision: Annotated[
        bool, option("--no-provision", help="Skip the site's default steps.")
    ] = False

    def as_request(self, session: "Session") -> dict[str, Any]:
        request = dict(vars(self))
        if request.pop("no_start"):
            request["power"] = "stopped"
        if request.pop("no_provision"):
            if self.provision:
                raise InvalidError("usage", "--provision contradicts --no-provision.", "Keep one.")
            request["provision"] = []
        elif self.provision:
            request["provision"] = ",".join(self.provision)
        return request


def _keys(session: "Session", given: str) -> tuple[str, ...]:
    # Key material is never taken for a path, which an error would then print.
    is_file = bool(given.strip()) and not _KEY_MATERIAL.search(given)
    try:
        return lazy.sshkeys.parse_keys(session.read(given) if is_file else given)
    except ValueError as error:
        where = f"--ssh-key {given}" if is_file else "--ssh-key"
        raise InvalidError("bad_value", f"{where}: {error}.", "Give a whole public key.") from None


def _pairs(flag: str, texts: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InvalidError("bad_value", f"{flag} {text!r} has no =.", "Write it as KEY=VALUE.")
        pairs[key.strip()] = value.strip()
    return pairs
