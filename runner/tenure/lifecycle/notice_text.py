"""Words one person's notice, for all their VMs and for their way in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from tenure.ledger.notices import OF_OWNERSHIP, NoticeKind
from tenure.model.vm import State, Vm
from tenure.text import counted

_WORKFLOWS = {"renew": "Renew a VM", "show": "List my VMs"}


@dataclass(frozen=True)
class Reader:
    name: str
    source: str
    """The front that they use."""
    portal_url: str | None = None


@dataclass(frozen=True)
class News:
    vm: Vm
    kind: NoticeKind
    is_renewable: bool = True


def word_notice(reader: Reader, news: Sequence[News]) -> tuple[str, str]:
    """The title and the body."""
    parts = [_word(reader, item) for item in sorted(news, key=lambda item: item.vm.name)]
    if len(parts) == 1:
        return parts[0]
    count = counted(len({item.vm.id for item in news}), "VM")
    of_leases = not any(item.kind in OF_OWNERSHIP for item in news)
    title = (
        f"The leases of {count} end soon or have ended" if of_leases else f"Updates about {count}"
    )
    return title, "\n\n".join(f"{heading}\n{body}" for heading, body in parts)


def _word(reader: Reader, news: News) -> tuple[str, str]:
    vm = news.vm
    if news.kind == "offer":
        return f"{vm.name} is offered to you", (
            f"{vm.offered_by} offers you the VM {vm.name}. It would count against your quota.\n\n"
            f"To take it, {_how(reader, 'transfer', vm.name, '--accept')}\n"
            f"To refuse it, {_how(reader, 'transfer', vm.name, '--decline')}"
        )
    if news.kind == "transfer":
        return f"{vm.name} is now yours", (
            f"The VM {vm.name} has been transferred to you, and counts against your quota. Its "
            "former owner may still be able to log in.\n\n"
            f"To see it, {_how(reader, 'show', vm.name)}"
        )
    end, deletion = _time(vm.expires), _time(vm.delete_after)
    whose = "your VM" if vm.owner == reader.name else f"{vm.owner}'s team VM"
    lease = f"The lease of {whose} {vm.name}"
    if news.is_renewable:
        keep = f"To keep it, {_how(reader, 'renew', vm.name)}"
    else:
        keep = (
            "It has reached the longest time that the site allows for a VM. "
            "Only an admin can renew it."
        )
    if news.kind == "warning":
        return f"{vm.name} expires on {end}", (
            f"{lease} ends on {end}. It will then be stopped, and deleted on {deletion} at the "
            f"earliest.\n\n{keep}"
        )
    if news.kind == "stop":
        return f"{vm.name} has expired and is stopped", (
            f"{lease} ended on {end}, and it is stopped. It will be deleted with all its data on "
            f"{deletion} at the earliest.\n\n{keep}"
        )
    if vm.state is State.TRASHED:
        return f"{vm.name} is in the trash", (
            f"{lease} ended on {end}, and it is now in the trash. It will be destroyed on "
            f"{deletion}.\n\nTo keep it, {_how(reader, 'undelete', str(vm.vmid))}"
        )
    again = f"open: {reader.portal_url}/" if reader.portal_url else _how(reader, "renew", "NAME")
    return f"{vm.name} has been deleted", (
        f"{lease} ended on {end}, and it has been deleted.\n\n"
        f"To keep a VM next time, renew it before the grace period is over. For that, {again}"
    )


def _how(reader: Reader, command: str, vm: str, *options: str) -> str:
    words = " ".join((command, vm, *options))
    if reader.portal_url:
        page = f"/vms/{vm}" if command in ("renew", "show") else "/"
        return f"open: {reader.portal_url}{page}"
    if reader.source != "awx":
        return f"run: {'ssh HOST' if reader.source == 'gate' else 'tenure'} {words}"
    if workflow := _WORKFLOWS.get(command):
        return f'launch the workflow "{workflow}" in AWX for {vm}.'
    return f"ask an admin to run: tenure {words} --as {reader.name}"


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else "an unknown time"
