"""The portal's links and sessions.

`make_link` and `log_out` are methods of `Client`. `Sessions` comes before there is a caller: it
turns a link, an OpenID identity or a cookie into one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from tenure.clock import Clock
from tenure.errors import InvalidError, RefusedError
from tenure.ledger import key_values
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.ledger import Ledger, LedgerSession
from tenure.ledger.sign_ins import Kind, SignIn
from tenure.lifecycle.context import Context
from tenure.lifecycle.rates import Rates
from tenure.model.caller import Caller
from tenure.model.sitefile import SiteFile
from tenure.policy.access import Permissions
from tenure.policy.sign_in import check_listed, user_of_claims

LINK_PATH = "/sign-in/link"
LINK_LIFE = timedelta(minutes=10)
SESSION_LIFE = timedelta(hours=12)

_OPENID = "openid"


@dataclass(frozen=True)
class LoginLink:
    url: str | None
    """None in a dry run."""
    expires: datetime


@dataclass(frozen=True)
class LoggedOut:
    ended: int
    """How many sessions and unused links there were."""
    unbound: bool


def make_link(context: Context, *, dry_run: bool = False) -> LoginLink:
    caller, now = context.caller, context.clock.now()
    if caller.acting_as or caller.source not in ("shell", "gate"):
        raise RefusedError(
            "own_link_only",
            "You can get a sign-in link only for yourself, from a shell or through the gate.",
            "Ask that person to run `tenure login-link` themselves.",
        )
    check_listed(context.site, caller.actor)
    with context.ledger.read() as db:
        address = context.site.portal.url or db.key_values.get(key_values.PORTAL_URL)
    if not address:
        raise InvalidError(
            "no_portal",
            "This site has no portal yet.",
            "An admin can run `tenure serve`, or set portal.url.",
        )
    link = SignIn("link", caller.actor, caller.source, now + LINK_LIFE)
    if dry_run:
        return LoginLink(None, link.expires)
    with context.ledger.write() as db:
        db.refuse_if_retired()
        context.rates(db).count_opening()
        token = db.sign_ins.add(link, now)
        db.audit.append(context.origin.entry(now, "login-link"))
    return LoginLink(f"{address}{LINK_PATH}?token={token}", link.expires)


def log_out(
    context: Context, user: str | None = None, *, unbind: bool = False, dry_run: bool = False
) -> LoggedOut:
    """End a user's sessions and links."""
    permissions, now = context.permissions, context.clock.now()
    user = permissions.user if user is None else Caller(user).actor
    if user != permissions.user:
        permissions.require_admin("end another user's sessions")
    if unbind:
        permissions.require_admin("unlink a user name from its OpenID account")
    with context.ledger.write() as db:
        db.refuse_if_retired()
        ended = db.sign_ins.count(user, now)
        unbound = unbind and db.sign_ins.binding(user) is not None
        if not dry_run and (ended or unbound):
            db.sign_ins.end_all(user)
            if unbound:
                db.sign_ins.unbind(user)
            entry = context.origin.entry(now, "logout", user=user, ended=ended, unbound=unbound)
            db.audit.append(entry)
    return LoggedOut(ended, unbound)


class Sessions:
    def __init__(self, file: SiteFile, ledger: Ledger, clock: Clock) -> None:
        self._file = file
        self._ledger = ledger
        self._clock = clock

    def announce(self, url: str) -> None:
        """Tell `make_link` where the portal is, for a site that has no `portal.url`."""
        with self._ledger.write() as db:
            db.refuse_if_retired()
            db.key_values.set(key_values.PORTAL_URL, url)

    def caller_of(self, kind: Kind, token: str) -> Caller | None:
        """Whom a token stands for under today's site file. A link is not used up by this."""
        with self._ledger.read() as db:
            db.refuse_if_retired()
            found = db.sign_ins.get(kind, token, self._clock.now())
        try:
            return self._admitted(found) if found else None
        except RefusedError:
            return None

    def begin_with_link(self, token: str) -> str:
        """Use the link up, and return the new session's token."""
        now = self._clock.now()
        with self._ledger.write() as db:
            if (link := db.sign_ins.get("link", token, now)) is None:
                raise RefusedError("bad_link", "This link has been used, or has expired.")
            db.sign_ins.end(token)
            return self._begin(db, replace(link, kind="session", expires=now + SESSION_LIFE))

    def begin_with_openid(self, claims: Mapping[str, Any]) -> str:
        """`claims` must come from an ID token that has been checked."""
        site, now = self._file.site, self._clock.now()
        assert site.portal.oidc, "only a site with a provider has claims"
        user = user_of_claims(site, site.portal.oidc.user_claim, claims)
        identity = (site.portal.oidc.issuer, str(claims["sub"]))
        with self._ledger.write() as db:
            if db.sign_ins.binding(user) is None and not db.sign_ins.person_bound_to(*identity):
                db.sign_ins.bind(user, *identity)
            if db.sign_ins.binding(user) == identity:
                session = SignIn("session", user, _OPENID, now + SESSION_LIFE, *identity)
                return self._begin(db, session)
        refusal = RefusedError(
            "other_identity",
            f"The name {user} is linked to another account of the sign-in service, "
            "or this account is linked to another name.",
            "Ask an admin.",
        )
        context = Context(self._file, self._ledger, Caller(user, "portal"), self._clock)
        context.audit_refusal("sign-in", refusal)
        raise refusal

    def end(self, token: str) -> None:
        now = self._clock.now()
        with self._ledger.write() as db:
            if session := db.sign_ins.get("session", token, now):
                db.sign_ins.end(token)
                origin = AuditOrigin(Caller(session.person, "portal"), self._file.digest)
                db.audit.append(origin.entry(now, "sign-out"))

    def _begin(self, db: LedgerSession, session: SignIn) -> str:
        db.refuse_if_retired()
        now, caller = self._clock.now(), self._admitted(session)
        Rates(self._file.site, db, caller, now).count_opening()
        origin = AuditOrigin(caller, self._file.digest)
        db.audit.append(origin.entry(now, "sign-in", via=session.via, subject=session.subject))
        return db.sign_ins.add(session, now)

    def _admitted(self, sign_in: SignIn) -> Caller:
        site, user = self._file.site, sign_in.person
        check_listed(site, user)
        may_be_admin = sign_in.via == "shell"
        if sign_in.via == _OPENID:
            if site.portal.oidc is None or site.portal.oidc.issuer != sign_in.issuer:
                raise RefusedError("other_identity", "The site no longer uses that provider.")
            may_be_admin = site.portal.admin_subjects.get(user) == sign_in.subject
        caller = Caller(user, "portal", admin_sign_in=may_be_admin)
        Permissions(site, caller).check_caller("sign-in")
        return caller
