"""Compares a raw option with a stored value, which Proxmox may have spelled in another way."""

import re

from tenure.proxmox import properties

NIC_MODEL = re.compile(r"virtio|e1000[\w-]*|i825\w+|ne2k_\w+|pcnet|rtl8139|vmxnet3")

# The property that a value without a name belongs to, for each kind of key.
_DEFAULT_PROPERTY = {
    **dict.fromkeys(("scsi", "virtio", "sata", "ide", "efidisk", "tpmstate", "mp"), "file"),
    **dict.fromkeys(("machine", "vga", "amd-sev", "intel-tdx"), "type"),
    **dict.fromkeys(("hostpci", "usb"), "host"),
    **dict.fromkeys(("net", "watchdog"), "model"),
    "agent": "enabled",
    "boot": "legacy",
    "cpu": "cputype",
    "dev": "path",
    "rng": "source",
    "startup": "order",
    "virtiofs": "dirid",
}
_ALIASES = {"volume": "file", "hwaddr": "macaddr"}
_SETS = ("tags", "hotplug")
_LISTS = ("nameserver", "searchdomain")
_BOOLEANS = dict.fromkeys(("on", "yes", "true"), "1") | dict.fromkeys(("off", "no", "false"), "0")
# Proxmox takes a drive's size and format from its volume.
_NOT_STORED_FOR_DRIVES = ("size", "format", "import-from")


def is_stored(key: str, asked: str, stored: str) -> bool:
    """Whether `stored` has all that was asked. Proxmox adds properties, such as a MAC address."""
    if not asked or not stored:
        return asked == stored
    if key in _SETS:
        return set(_words(asked)) == set(_words(stored))
    if key in _LISTS:
        return _words(asked) == _words(stored)
    if key == "vmgenid" and asked == "1":  # This asks for a new one.
        return stored != "0"
    return parts(key, asked).items() <= parts(key, stored).items()


def parts(key: str, value: str) -> dict[str, str]:
    """The properties of a value, each in one spelling."""
    default = _DEFAULT_PROPERTY.get(key.rstrip("0123456789"), "")
    found: dict[str, str] = {}
    for name, text in properties.parse(value, default).items():
        if key.startswith("net") and NIC_MODEL.fullmatch(name):
            found |= {"model": name, "macaddr": text}
        elif default != "file" or name not in _NOT_STORED_FOR_DRIVES:
            found[_ALIASES.get(name, name)] = text
    if default == "file":
        found.setdefault("media", "disk")
    return {name: _plain(name, text) for name, text in found.items()}


def _plain(name: str, text: str) -> str:
    if name == "macaddr":
        return text.lower()
    if name == "order":
        return text.replace(" ", ";")
    if re.fullmatch(r"\d+\.\d+", text):
        return text.rstrip("0").rstrip(".")
    return _BOOLEANS.get(text.lower(), text)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text.lower())
