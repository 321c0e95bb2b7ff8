"""The portal's links and sessions, and whose each OpenID identity is.

Only the hash of a token is stored, so a copy of the ledger signs nobody in.
"""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tenure.ledger.tables import openid_bindings, sign_ins

Kind = Literal["link", "session"]

_MOST_FOR_A_USER = 20


@dataclass(frozen=True)
class SignIn:
    kind: Kind
    person: str
    via: str
    """`openid`, or the source of the caller who made the link."""
    expires: datetime
    issuer: str | None = None
    subject: str | None = None


class SignIns:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def add(self, sign_in: SignIn, now: datetime) -> str:
        """Return its token. Those that have ended go, and so do a user's oldest past the limit."""
        theirs = (sign_ins.c.person == sign_in.person) & (sign_ins.c.kind == sign_in.kind)
        newest = sa.select(sign_ins.c.hash).where(theirs).order_by(sign_ins.c.expires.desc())
        surplus = theirs & sign_ins.c.hash.not_in(newest.limit(_MOST_FOR_A_USER - 1))
        self._delete((sign_ins.c.expires <= now) | surplus)
        token = secrets.token_urlsafe(32)
        self._connection.execute(sa.insert(sign_ins), vars(sign_in) | {"hash": _hash(token)})
        return token

    def get(self, kind: Kind, token: str, now: datetime) -> SignIn | None:
        columns = (column for column in sign_ins.c if column.name != "hash")
        query = sa.select(*columns).where(
            sign_ins.c.hash == _hash(token), sign_ins.c.kind == kind, sign_ins.c.expires > now
        )
        row = self._connection.execute(query).first()
        return SignIn(**row._asdict()) if row else None

    def count(self, person: str, now: datetime) -> int:
        query = sa.select(sa.func.count()).where(
            sign_ins.c.person == person, sign_ins.c.expires > now
        )
        return self._connection.scalar(query) or 0

    def end(self, token: str) -> None:
        self._delete(sign_ins.c.hash == _hash(token))

    def end_all(self, person: str | None = None) -> None:
        self._delete(sign_ins.c.person == person if person else sa.true())

    def binding(self, person: str) -> tuple[str, str] | None:
        """The issuer and the subject that a name belongs to."""
        query = sa.select(openid_bindings).where(openid_bindings.c.person == person)
        row = self._connection.execute(query).first()
        return (row.issuer, row.subject) if row else None

    def person_bound_to(self, issuer: str, subject: str) -> str | None:
        query = sa.select(openid_bindings.c.person).filter_by(issuer=issuer, subject=subject)
        person: str | None = self._connection.scalar(query)
        return person

    def bind(self, person: str, issuer: str, subject: str) -> None:
        row = {"person": person, "issuer": issuer, "subject": subject}
        self._connection.execute(sa.insert(openid_bindings), row)

    def unbind(self, person: str) -> None:
        self._connection.execute(sa.delete(openid_bindings).filter_by(person=person))

    def _delete(self, condition: sa.ColumnElement[bool]) -> None:
        self._connection.execute(sa.delete(sign_ins).where(condition))


def _hash(token: str) -> str:
    """A token is 256 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
