"""The fields of a VM request, as flags."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from tenure.cli import lazy
from tenure.cli.options import Text, Texts, option, rare_option
from tenure.errors import InvalidError

if TYPE_CHECKING:
    from tenure.cli.session import Session

Flag = bool | None
SshTimeout = Annotated[
    int | None,
    rare_option("--timeout", metavar="SECONDS", help="How long to wait for SSH. Default: 300."),
]

_KEY_MATERIAL = re.compile(r"\n|AAAA|PRIVATE KEY|^\s*(?:ssh|ecdsa|sk)-\S+\s")
_SECOND_META_KEY = re.compile(r"[, ](?:service|instance|(?:sub)?component|fostack|environment)=")


@dataclass(frozen=True)
class Fields:
    """What both `create` and `configure` take."""

    size: Annotated[Text, option(metavar="NAME", help="A size from `tenure catalog`.")] = None
    cores: Annotated[Text, option(metavar="N", help="CPU cores (for each socket).")] = None
    sockets: Annotated[Text, rare_option(metavar="N", help="CPU sockets.")] = None
    vcpus: Annotated[
        Text, rare_option(metavar="N", help="Cores that are active at boot. 0 means all.")
    ] = None
    memory: Annotated[
        Text, option(metavar="SIZE", help="Memory, such as 2G. A plain number is MiB.")
    ] = None
    balloon: Annotated[
        Text, rare_option(metavar="SIZE", help="Minimum memory. 0 turns ballooning off.")
    ] = None
    disk: Annotated[
        Text, option(metavar="SIZE", help="Boot disk size, such as 40G. It can only grow.")
    ] = None
    disks: Annotated[
        Texts,
        rare_option(
            "--disks",
            metavar="SIZE[,K=V]",
            help="An extra disk. K is storage, bus or cache. Can be repeated.",
        ),
    ] = None
    network: Annotated[Text, option(metavar="NAME", help="A network from `tenure catalog`.")] = None
    ip: Annotated[
        Text,
        rare_option(metavar="ADDRESS", help="An address, or dhcp. Default: the next free one."),
    ] = None
    gateway: Annotated[
        Text, rare_option(metavar="ADDRESS", help="Admins: use another gateway.")
    ] = None
    nameserver: Annotated[
        Texts, rare_option(metavar="ADDRESS", help="A DNS server. Can be repeated.")
    ] = None
    searchdomain: Annotated[Texts, rare_option(metavar="DOMAIN", help="A DNS search domain.")] = (
        None
    )
    firewall: Annotated[
        Flag, rare_option("--firewall/--no-firewall", help="Turn Proxmox's firewall on or off.")
    ] = None
    user: Annotated[
        Text, rare_option(metavar="LOGIN", help="The user account that cloud-init creates.")
    ] = None
    ssh_keys: Annotated[
        Texts,
        option(
            "--ssh-key",
            metavar="KEY",
            help="A public key or its file. - reads standard input. Can be repeated.",
        ),
    ] = None
    password: Annotated[
        bool, rare_option("--password", help="Ask for a password for the VM's user.")
    ] = False
    password_file: Annotated[
        Text,
        rare_option(metavar="FILE", help="Read that password from a file. - reads standard input."),
    ] = None
    generate_password: Annotated[
        bool, rare_option("--generate-password", help="Make a random password, and print it once.")
    ] = False
    agent: Annotated[
        Flag, rare_option("--agent/--no-agent", help="Turn the QEMU guest agent on or off.")
    ] = None
    boot: Annotated[Text, rare_option(metavar="ORDER", help="Boot order, such as scsi0,net0.")] = (
        None
    )
    vga: Annotated[
        Text, rare_option(metavar="TYPE", help="Display type, such as std or serial0.")
    ] = None
    onboot: Annotated[
        Flag, rare_option("--onboot/--no-onboot", help="Start the VM when its node boots.")
    ] = None
    tags: Annotated[
        Texts,
        option("--tags", "--tag", metavar="A,B", help="Its tags. They replace any that it had."),
    ] = None
    notes: Annotated[Text, option(metavar="TEXT", help="Its notes in Proxmox.")] = None
    meta: Annotated[
        Texts,
        rare_option(
            metavar="KEY=VALUE", help="Inventory metadata. KEY= removes a key. Can be repeated."
        ),
    ] = None
    team: Annotated[
        Text, option("--team", metavar="TEAM", help="The team that it belongs to, or none.")
    ] = None
    power: Annotated[
        Text, rare_option(metavar="STATE", help="The power state: running or stopped.")
    ] = None
    options: Annotated[
        Texts,
        rare_option(
            "--options",
            "--option",
            metavar="KEY=VALUE",
            help="Admins: set a Proxmox config key directly.",
        ),
    ] = None

    def as_request(self, session: "Session") -> dict[str, Any]:
        request: dict[str, Any] = dict(vars(self)) | {"password": None, "password_file": None}
        request["generate_password"] = self.generate_password or None
        if self.generate_password and (self.password or self.password_file):
            message = "--generate-password cannot be used with a password of your own."
            raise InvalidError("usage", message, "Use only one of them.")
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
            request["password"] = _only_line(session.read(self.password_file))
        elif self.password:
            request["password"] = session.ask_password()
        return request


@dataclass(frozen=True)
class NewFields:
    """What only `create` takes."""

    image: Annotated[Text, option(metavar="NAME", help="An image from `tenure catalog`.")] = None
    lease: Annotated[
        Text, option(metavar="TIME", help="When it expires: such as 7d, a date, or never.")
    ] = None
    vmid: Annotated[
        Text, rare_option(metavar="N", help="Its VMID. Default: the next free one.")
    ] = None
    node: Annotated[
        Text, rare_option(metavar="NAME", help="Its node. Default: the one with the most room.")
    ] = None
    storage: Annotated[Text, rare_option(metavar="NAME", help="The storage for its disks.")] = None
    full: Annotated[
        Flag,
        rare_option(
            "--full/--no-full",
            " /--linked",
            help="Full or linked clone. Default: linked if possible.",
        ),
    ] = None
    owner: Annotated[
        Text, rare_option(metavar="USER", help="Admins and managers: create it for this user.")
    ] = None
    no_start: Annotated[bool, option("--no-start", help="Leave it stopped.")] = False
    provision: Annotated[
        Texts,
        option(
            "--provision", metavar="STEP", help="Run a step from `tenure catalog`. Can be repeated."
        ),
    ] = None
    no_provision: Annotated[
        bool, rare_option("--no-provision", help="Skip the site's default provisioning steps.")
    ] = False

    def as_request(self) -> dict[str, Any]:
        request = dict(vars(self))
        if request.pop("no_start"):
            request["power"] = "stopped"
        if request.pop("no_provision"):
            if self.provision:
                raise InvalidError(
                    "usage",
                    "--provision cannot be used with --no-provision.",
                    "Use only one of them.",
                )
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
        raise InvalidError(
            "bad_value", f"{where}: {error}.", "Give a complete public key."
        ) from None


def _pairs(flag: str, texts: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InvalidError("bad_value", f"{flag} {text!r} has no =.", "Write it as KEY=VALUE.")
        pairs[key.strip()] = value.strip()
    return pairs


def _only_line(text: str) -> str:
    """Nobody could type a password that holds a line break. Its spaces are kept."""
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) > 1:
        hint = "Put the password in it, and nothing else."
        raise InvalidError("bad_secret", "The password file holds more than one line.", hint)
    return "".join(lines)
