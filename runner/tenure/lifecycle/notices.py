"""Tells owners what their lease is doing, and who gets a VM, through Apprise."""

import logging
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING
from urllib.parse import quote

from tenure.errors import FailedError, TenureError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.jobs import Job
from tenure.ledger.ledger import LedgerSession
from tenure.ledger.notices import Notice, NoticeKind
from tenure.lifecycle.context import Context
from tenure.model.site import Site
from tenure.model.vm import ENDED, State, Vm
from tenure.policy import offers
from tenure.policy.lease import promised

if TYPE_CHECKING:
    from apprise import Apprise


def notice_url(site: Site, user: str) -> str | None:
    own = site.users[user].notify if user in site.users else None
    url = own or site.notify.default
    return url.get_secret_value().replace("{user}", quote(user, safe="@")) if url else None


def queue_notice(context: Context, db: LedgerSession, vm: Vm, kind: NoticeKind) -> None:
    if notice_url(context.site, _reader(vm, kind)) is None:
        db.notices.drop(vm.id, kind)
    else:
        db.notices.replace(vm.id, Notice(vm.id, kind, context.clock.now()))


def _reader(vm: Vm, kind: NoticeKind) -> str:
    return vm.offered_to if kind == "offer" and vm.offered_to else vm.owner


def deliver_notices(context: Context, job: Job) -> list[TenureError]:
    """Send what waits in the outbox. What fails stays there for the next `reap`."""
    with context.ledger.read() as db:
        waiting = db.notices.undelivered()
    errors: list[TenureError] = []
    for queued in waiting:
        if context.cancelled() or not (taken := _take(context, job, queued)):
            continue
        notice, vm, url = taken
        now = context.clock.now()
        error, told = None, vm
        if notice.kind in ("warning", "stop"):
            # The grace counts from the moment at which the owner is told.
            told = promised(context.site, vm, max(now, vm.expires or now))
        if not _send(url, *_wording(told, notice.kind)):
            error = FailedError(
                "notice_failed",
                f"The {notice.kind} notice for {vm.name} could not be delivered to "
                f"{_reader(vm, notice.kind)}.",
                "Check the notify URL and its server. The next `reap` tries again.",
            )
            errors.append(error)
        with context.ledger.write() as db:
            # A job that holds the row would overwrite it. The next `reap` then stores the date.
            if error or told == vm or db.vms.get(vm.id) != vm or vm.pending:
                told = vm
            else:
                db.vms.save(told)
            db.notices.update(replace(notice, sender=None, delivered=None if error else now))
            db.audit.append(
                AuditOrigin.of(job).entry(
                    now, "notify", vm=told, before=vm, error=error, kind=notice.kind
                )
            )
    return errors


def _take(context: Context, job: Job, queued: Notice) -> tuple[Notice, Vm, str] | None:
    """Reserve a notice, so that two reapers do not both send it."""
    with context.ledger.write() as db:
        notice = db.notices.get(queued.vm_id, queued.kind)
        if not notice or notice.delivered or (notice.sender and db.jobs.is_alive(notice.sender)):
            return None
        vm = db.vms.get(notice.vm_id)
        is_outdated = (vm.state in ENDED or vm.trashed) and notice.kind != "delete"
        if notice.kind == "offer":
            is_outdated = not offers.is_open(context.site, vm)
        if is_outdated or (url := notice_url(context.site, _reader(vm, notice.kind))) is None:
            db.notices.drop(vm.id, notice.kind)
            return None
        db.notices.update(replace(notice, sender=job.id))
    return notice, vm, url


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else "an unknown time"


def _wording(vm: Vm, kind: NoticeKind) -> tuple[str, str]:
    end, deletion, renew = _time(vm.expires), _time(vm.delete_after), f"tenure renew {vm.name}"
    if kind == "offer":
        return f"{vm.name} is offered to you", (
            f"{vm.offered_by} offers you the VM {vm.name}. It would count against your quota.\n\n"
            f"To take it, run: tenure transfer {vm.name} --accept\n"
            f"To refuse it, run: tenure transfer {vm.name} --decline"
        )
    if kind == "transfer":
        return f"{vm.name} is now yours", (
            f"The VM {vm.name} has been transferred to you, and counts against your quota. Its "
            f"former owner may still be able to log in.\n\nTo see it, run: tenure show {vm.name}"
        )
    if kind == "warning":
        return f"{vm.name} expires on {end}", (
            f"The lease of your VM {vm.name} ends on {end}. It will then be stopped, and deleted "
            f"on {deletion} at the earliest.\n\nTo keep it, run: {renew}"
        )
    if kind == "stop":
        return f"{vm.name} has expired and is stopped", (
            f"The lease of your VM {vm.name} ended on {end}, and it is stopped. It will be deleted "
            f"with all its data on {deletion} at the earliest.\n\nTo keep it, run: {renew}"
        )
    if vm.state is State.TRASHED:
        return f"{vm.name} is in the trash", (
            f"The lease of your VM {vm.name} ended on {end}, and it is now in the trash. It will "
            f"be destroyed on {deletion}.\n\nTo keep it, run: tenure undelete {vm.vmid}"
        )
    return f"{vm.name} has been deleted", (
        f"Your VM {vm.name} has been deleted, as its lease ended on {end}.\n\n"
        "To keep a VM next time, run `tenure renew NAME` before the grace period is over."
    )


def is_notice_url(url: str) -> bool:
    """Whether Apprise knows what to do with it. Nothing is sent."""
    return _sender(url) is not None


def _send(url: str, title: str, body: str) -> bool:
    sender = _sender(url)
    return sender is not None and bool(sender.notify(title=title, body=body))


def _sender(url: str) -> "Apprise | None":
    import apprise

    # Its log lines may quote the URL, which is a secret.
    logging.getLogger("apprise").disabled = True
    sender = apprise.Apprise()
    return sender if sender.add(url) else None
