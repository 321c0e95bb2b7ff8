"""What someone asks of one VM. Flags, batch files and playbooks all arrive here."""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from tenure.model.bounds import MAX_FIELD, MAX_LIST, size_of
from tenure.model.names import Domain, Key, Login, StorageName, Tag, UserName, Vmid, VmName, Words
from tenure.model.notes import check_meta
from tenure.model.sshkeys import SshKeys
from tenure.model.textfile import expand_home, read_secret
from tenure.model.units import DiskSize, Lease, Memory
from tenure.model.validation import FieldError, Model, validate

T = TypeVar("T")

DHCP = "dhcp"
NO_TEAM = "none"
_SHORTEST_PASSWORD, _LONGEST_PASSWORD = 5, 256
_MOST_EXTRA_DISKS = 51  # The slots that are handed out on SCSI, VirtIO and SATA together.

# tenure identifies, counts or places a guest by these, so raw options may not set them.
_RESERVED_OPTION = re.compile(
    r"smbios1|description|name|hostname|vmid|pool|template|lock|delete|revert|digest|force"
    r"|skiplock|archive|restore|start|cores|sockets|memory|net0|ipconfig0|cipassword|password"
    r"|rootfs|unprivileged"
)
_DEVICE = r"(?:scsi|virtio|sata|ide|net|hostpci|usb)\d{1,2}"
_DISPLAY_PARTS = (
    r"std|cirrus|vmware|qxl[234]?|serial[0-3]|virtio(?:-gl)?|none",
    r"clipboard=vnc",
    r"memory=[0-9]{1,3}",
)


def _address(text: str) -> str:
    if "%" in text:
        raise ValueError(f"{text!r} is not an address: leave out the zone")
    try:
        return str(ip_address(text.strip()))
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address such as 192.0.2.50") from None


def _address_or_dhcp(text: str) -> str:
    return DHCP if text.strip().lower() == DHCP else _address(text)


def _memory(mib: int) -> int:
    if mib < 16:
        raise ValueError(f"{mib} MiB is less than 16 MiB (write {mib or 1}G to mean GiB)")
    return mib


def _password(password: SecretStr) -> SecretStr:
    if not _SHORTEST_PASSWORD <= len(password) <= _LONGEST_PASSWORD:
        raise ValueError(f"it must have {_SHORTEST_PASSWORD} to {_LONGEST_PASSWORD} characters")
    return password


def _notes(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def _boot_order(text: str) -> str:
    if older := re.fullmatch(r"(?:legacy=)?([acdn]{1,4})", text.strip().lower()):
        return older[1]  # Proxmox's older form: floppy, disk, CD-ROM and network, by letter.
    devices = re.split(r"[,;\s]+", text.strip().lower().removeprefix("order="))
    if not all(re.fullmatch(_DEVICE, device) for device in devices):
        raise ValueError(f"{text!r} is not a boot order such as order=scsi0;net0")
    return "order=" + ";".join(devices)


def _display(text: str) -> str:
    """Return it with the type first, as Proxmox's own pages write it."""
    parts = [part.strip().removeprefix("type=") for part in text.lower().split(",")]
    found = [[part for part in parts if re.fullmatch(form, part)] for form in _DISPLAY_PARTS]
    if sum(map(bool, found)) != len(parts):
        raise ValueError(
            f"{text!r} is not a display such as std, serial0 or qxl,memory=32,clipboard=vnc"
        )
    return ",".join(part for matches in found for part in matches)


def _options(options: dict[str, str]) -> dict[str, str]:
    for key, value in options.items():
        if not value.isprintable():
            raise ValueError(f"the value of {key!r} has a character that cannot be printed")
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", key) or _RESERVED_OPTION.fullmatch(key):
            raise ValueError(f"{key!r} cannot be set as a raw option")
    return options


def _flags_as_digits(value: Any) -> Any:
    """Proxmox takes 1 and 0 only."""
    digits = {"true": "1", "false": "0"}
    if not isinstance(value, dict):
        return value
    return {key: digits.get(str(item).lower(), item) for key, item in value.items()}


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


WordList = Annotated[tuple[T, ...], Field(max_length=MAX_LIST), Words]
AnyCase = BeforeValidator(_lower)
Address = Annotated[str, AfterValidator(_address)]
Options = Annotated[
    dict[str, str],
    BeforeValidator(_flags_as_digits, json_schema_input_type=dict[str, str | int | bool]),
    AfterValidator(_options),
]
Password = Annotated[
    SecretStr,
    Field(json_schema_extra={"minLength": _SHORTEST_PASSWORD, "maxLength": _LONGEST_PASSWORD}),
    AfterValidator(_password),
]
Power = Annotated[Literal["running", "stopped"], AnyCase]


class ExtraDisk(Model):
    size: Annotated[DiskSize, Field(ge=1)]
    storage: StorageName | None = None
    bus: Annotated[Literal["scsi", "virtio", "sata"], AnyCase] = "scsi"
    cache: (
        Annotated[Literal["none", "writethrough", "writeback", "unsafe", "directsync"], AnyCase]
        | None
    ) = None


DiskOrSize = Annotated[
    ExtraDisk,
    BeforeValidator(
        lambda disk: {"size": disk} if isinstance(disk, str | int) else disk,
        json_schema_input_type=ExtraDisk | str | int,
    ),
]


class VmRequest(Model):
    """A field that is None was not asked for, and is never changed."""

    name: VmName | None = None
    vmid: Vmid | None = None
    image: Key | None = None
    size: Key | None = None
    cores: Annotated[int, Field(ge=1, le=8192)] | None = None
    sockets: Annotated[int, Field(ge=1, le=64)] | None = None
    vcpus: Annotated[int, Field(ge=0)] | None = None
    memory: Annotated[Memory, Field(le=2**26), AfterValidator(_memory)] | None = None
    balloon: Memory | None = None
    disk: Annotated[DiskSize, Field(ge=1, le=2**30)] | None = None
    disks: Annotated[tuple[DiskOrSize, ...], Field(max_length=_MOST_EXTRA_DISKS)] | None = None
    network: Key | None = None
    ip: Annotated[str, AfterValidator(_address_or_dhcp)] | None = None
    gateway: Address | None = None
    firewall: bool | None = None
    nameserver: WordList[Address] | None = None
    searchdomain: WordList[Domain] | None = None
    node: Key | None = None
    storage: StorageName | None = None
    full: bool | None = None
    user: Login | None = None
    ssh_keys: SshKeys | None = None
    password: Password | None = None
    password_file: Path | None = None
    generate_password: bool | None = None
    agent: bool | None = None
    boot: Annotated[str, AfterValidator(_boot_order)] | None = None
    vga: Annotated[str, AfterValidator(_display)] | None = None
    onboot: bool | None = None
    tags: WordList[Tag] | None = None
    notes: Annotated[str, Field(max_length=8000), AfterValidator(_notes)] | None = None
    meta: Annotated[dict[Key, Any], AfterValidator(check_meta)] | None = None
    lease: Lease | None = None
    team: Key | None = None
    power: Power | None = None
    provision: WordList[Key] | None = None
    owner: UserName | None = None
    options: Options | None = None

    @model_validator(mode="before")
    @classmethod
    def _fields_within_the_limit(cls, data: Any) -> Any:
        for key, value in data.items() if isinstance(data, Mapping) else ():
            if limit := size_of(value, MAX_FIELD).exceeds(MAX_FIELD):
                raise FieldError((str(key),), f"exceeds the limit of {limit}")
        return data

    @model_validator(mode="after")
    def _one_password(self) -> Self:
        if self.password and self.password_file:
            raise FieldError(("password_file",), "cannot be used together with password")
        if self.generate_password and (self.password or self.password_file):
            raise FieldError(("generate_password",), "cannot be used together with a password")
        return self

    @property
    def label(self) -> str:
        """How the request names its VM."""
        return self.name or str(self.vmid)

    def team_or(self, otherwise: str | None) -> str | None:
        return None if self.team == NO_TEAM else self.team or otherwise

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}

    def over(self, base: "VmRequest") -> "VmRequest":
        """This request, with `base` filling what it leaves out. Mappings merge key by key."""
        merged = base.given() | self.given()
        if self.password or self.password_file:
            merged.pop("generate_password", None)
        elif self.generate_password:
            merged |= {"password": None, "password_file": None}
        for name in ("meta", "options"):
            if name in merged:
                merged[name] = (getattr(base, name) or {}) | (getattr(self, name) or {})
        return VmRequest.model_construct(**merged)

    def without(self, *names: str) -> "VmRequest":
        return self.model_copy(update=dict.fromkeys(names))

    def with_password_read(self, folder: Path) -> "VmRequest":
        if self.password_file is None:
            return self
        path = folder / expand_home(self.password_file)
        read = validate(VmRequest, {"password": read_secret(path)}, lambda _: str(path))
        return read.over(self.without("password_file"))


def naming(vm: str) -> dict[str, str]:
    """The request field that a name or a VMID belongs in."""
    return {"vmid" if vm.strip().isdecimal() else "name": vm}


def request_for(vm: str) -> VmRequest:
    return validate(VmRequest, naming(vm))
