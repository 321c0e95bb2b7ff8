"""Who may sign in to the portal."""

from collections.abc import Mapping
from typing import Any

from tenure.errors import RefusedError
from tenure.model.site import Site


def check_listed(site: Site, user: str) -> None:
    """A session outlives the command that began it, so taking a name out must end it."""
    if not (site.lists(user) or site.is_admin(user)):
        raise RefusedError(
            "unknown_user",
            f"{user} is not one of the site's users, and so cannot use the portal.",
            "Ask an admin to add you.",
        )


def user_of_claims(site: Site, claim: str, claims: Mapping[str, Any]) -> str:
    """The one listed person whom an OpenID provider's claims stand for."""
    value = claims.get(claim)
    if not isinstance(value, str) or not value:
        raise RefusedError(
            "no_claim",
            f"The sign-in service did not send the claim {claim}.",
            "Ask an admin to check portal.oidc.user_claim.",
        )
    if claim != "email":
        check_listed(site, value)
        return value
    if claims.get("email_verified") is not True:
        raise RefusedError(
            "email_not_verified",
            f"The sign-in service has not verified the address {value}.",
            "Verify it there, then sign in again.",
        )
    if (user := site.user_with_email(value)) is None:
        raise RefusedError(
            "unknown_user",
            f"The address {value} belongs to none of the site's users, or to more than one.",
            "Ask an admin to check the list of people.",
        )
    return user
