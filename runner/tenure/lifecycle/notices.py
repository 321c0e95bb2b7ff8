"""Tells owners and their team-mates what leases are doing, and who gets a VM, through Apprise."""

import logging
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING
from urllib.parse import quote

from tenure.errors import FailedError, TenureError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.jobs import Job
from tenure.ledger.ledger import LedgerSession
from tenure.ledger.notices import OF_OWNERSHIP, Notice, NoticeKind
from tenure.lifecycle.context import Context
from tenure.lifecycle.notice_text import News, Reader, word_notice
from tenure.model.site import Site
from tenure.model.vm import ENDED, Vm
from tenure.policy import lease, offers

if TYPE_CHECKING:
    from apprise import Apprise

Taken = tuple[Notice, Vm]


def notice_url(site: Site, user: str, email: str | None = None) -> str | None:
    """None for someone who cannot be reached. `email` stands in for the user's own."""
    url, email = _url_pattern(site, user), email or site.email_of(user)
    # Apprise would send what is meant for o'neil@ to neil@.
    if url is None or ("{email}" in url and (email is None or "'" in email)):
        return None
    url = url.replace("{user}", quote(user, safe="@"))
    return url.replace("{email}", quote(email or "", safe=""))


def _url_pattern(site: Site, user: str) -> str | None:
    own = site.users[user].notify if user in site.users else None
    url = own or site.notify.default
    return url.get_secret_value() if url else None


def owner_is_told(site: Site, vm: Vm) -> bool:
    """Whether the grace waits for a notice. An address that a bad row hides is waited for."""
    if not lease.terms_of(site, vm).notices or _url_pattern(site, vm.owner) is None:
        return False
    return bool(notice_url(site, vm.owner) or site.listed.problem_of(vm.owner))


def _team_mates(site: Site, vm: Vm) -> list[str]:
    """Those who can be reached. People who share a URL, such as a chat room's, count as one."""
    if vm.team is None or not lease.terms_of(site, vm).notices:
        return []
    by_url = {notice_url(site, vm.owner): vm.owner}
    for member in filter(site.admits, site.members(vm.team)):
        by_url.setdefault(notice_url(site, member), member)
    return [member for url, member in by_url.items() if url and member != vm.owner]


def _addressee(site: Site, vm: Vm, kind: NoticeKind) -> str | None:
    """The one person for whom a notice waits in the outbox."""
    if kind not in OF_OWNERSHIP:
        return vm.owner if owner_is_told(site, vm) else None
    person = vm.offered_to if kind == "offer" else vm.owner
    return person if person and notice_url(site, person) else None


def _readers(site: Site, vm: Vm, notice: Notice) -> list[str]:
    person = _addressee(site, vm, notice.kind)
    mates = () if notice.team_told or notice.kind in OF_OWNERSHIP else _team_mates(site, vm)
    return [*([person] if person and notice_url(site, person) else ()), *mates]


def queue_notice(context: Context, db: LedgerSession, vm: Vm, kind: NoticeKind) -> None:
    notice = Notice(vm.id, kind, context.clock.now())
    if _addressee(context.site, vm, kind) or _readers(context.site, vm, notice):
        db.notices.replace(vm.id, notice)
    else:
        db.notices.drop(vm.id, kind)


def deliver_notices(context: Context, job: Job) -> list[TenureError]:
    """Send each person one message. What misses its owner stays for the next `reap`."""
    site, taken = context.site, _take(context, job)
    by_person: dict[str, list[Taken]] = defaultdict(list)
    for notice, vm in taken:
        for person in _readers(site, vm, notice):
            by_person[person].append((notice, vm))
    errors: list[TenureError] = []
    for person, theirs in by_person.items():
        if context.cancelled():
            return errors
        errors += _tell(context, job, person, theirs)
    with context.ledger.write() as db:
        for notice, vm in taken:
            stored = db.notices.get(vm.id, notice.kind)
            if stored is None or stored.created != notice.created:
                continue
            if _addressee(site, vm, notice.kind):
                db.notices.update(replace(stored, sender=None, team_told=True))
            else:
                db.notices.drop(vm.id, notice.kind)
    return errors


def _take(context: Context, job: Job) -> list[Taken]:
    """Reserve the waiting notices, so that two reapers do not both send them."""
    taken = []
    with context.ledger.write() as db:
        for notice in db.notices.undelivered():
            if notice.sender and db.jobs.is_alive(notice.sender):
                continue
            vm = db.vms.get(notice.vm_id)
            is_outdated = (vm.state in ENDED or vm.trashed) and notice.kind != "delete"
            if is_outdated or (notice.kind == "offer" and not offers.is_open(context.site, vm)):
                db.notices.drop(vm.id, notice.kind)
                continue
            db.notices.update(replace(notice, sender=job.id))
            taken.append((notice, vm))
    return taken


def _tell(context: Context, job: Job, person: str, theirs: list[Taken]) -> list[TenureError]:
    site, now = context.site, context.clock.now()
    news = [
        News(_dated(site, n, vm, now), n.kind, lease.is_renewable(site, vm)) for n, vm in theirs
    ]
    error = None
    if not _send(str(notice_url(site, person)), *word_notice(_reader(context, person), news)):
        names = ", ".join(vm.name for _, vm in theirs)
        what = f"{news[0].kind} notice" if len(news) == 1 else "notice"
        retried = any(_addressee(site, vm, notice.kind) == person for notice, vm in theirs)
        error = FailedError(
            "notice_failed",
            f"The {what} for {names} could not be delivered to {person}.",
            "Check the notify URL and its server." + " The next `reap` tries again." * retried,
        )
    origin = AuditOrigin.of(job)
    with context.ledger.write() as db:
        for notice, vm in theirs:
            before = after = db.vms.get(vm.id)
            # A job that holds the row would overwrite it. The next `reap` then stores the date.
            is_same_lease = (before.owner, before.expires) == (vm.owner, vm.expires)
            if not error and is_same_lease and not (before.pending or before.trashed):
                after = _dated(site, notice, before, now)
            if after != before:
                db.vms.save(after)
            if not error and _addressee(site, vm, notice.kind) == person:
                db.notices.update(replace(notice, sender=None, delivered=now))
            to = person if person != vm.owner else None
            db.audit.append(
                origin.entry(
                    now, "notify", vm=after, before=before, error=error, kind=notice.kind, to=to
                )
            )
    return [error] if error else []


def _dated(site: Site, notice: Notice, vm: Vm, now: datetime) -> Vm:
    """The grace counts from the moment at which someone is told."""
    if notice.kind not in ("warning", "stop"):
        return vm
    return lease.promised(site, vm, max(now, vm.expires or now))


def _reader(context: Context, person: str) -> Reader:
    """Someone from the `people` file who has never run a job is taken to have no shell."""
    site = context.site
    with context.ledger.read() as db:
        source = db.jobs.last_source(person)
    return Reader(
        person,
        source or ("shell" if person in site.users or not site.people else "gate"),
        site.portal.url,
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
