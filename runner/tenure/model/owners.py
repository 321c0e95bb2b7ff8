"""Catches an owner's name that cannot be meant. A VM of that owner would be nobody's."""

import re

from tenure.errors import InvalidError, RefusedError
from tenure.model.site import Site

_FILE_NAME = re.compile(r"[^@]*\.(?:csv|tsv|txt|lst|list|json|ya?ml|xlsx?|ods)", re.IGNORECASE)


def looks_like_a_file(name: str) -> bool:
    return "/" in name or _FILE_NAME.fullmatch(name) is not None


def check_owner(site: Site, name: str, where: str | None = None) -> None:
    """A site need not list its users, so a name that is only unknown passes."""
    if site.mentions(name):
        return
    prefix, otherwise = f"{where}: " if where else "", "add that name to users in the site file"
    for known in site.known_users():
        if known.lower() == name.lower():
            raise InvalidError(
                "bad_value",
                f"{prefix}{name} is not a user of the site, but {known} is.",
                f"Write {known}. If {name} is someone else, {otherwise}.",
            )
    if looks_like_a_file(name):
        raise InvalidError(
            "bad_value",
            f"{prefix}{name} looks like a file, not a user.",
            f"Name the user. If it is a user's name, {otherwise}.",
        )


def not_listed(site: Site, user: str) -> RefusedError:
    """For a caller whom the gate or the portal does not admit."""
    if problem := site.listed.problem_of(user):
        return RefusedError("unknown_user", problem, "Ask an admin to correct your row.")
    message = f"{user} is not one of the site's users."
    return RefusedError("unknown_user", message, "Ask an admin to add you.")
