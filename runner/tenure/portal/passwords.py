"""Generated passwords that are stored nowhere, and can still be shown on a later page.

One is worked out from the session's cookie, the VM's name and a random value of the form. The
ledger has only the cookie's hash, so nobody but that browser can see it, and only until it signs
out. A form that is sent twice, even to two portals, gives the same password.
"""

from tenure.portal.guards import derived, is_same
from tenure.portal.visit import Visit

# A console types keys, not letters. These stay in place on most layouts, and none look alike.
_LETTERS = "bcdefghjknprstux"
_GROUPS, _GROUP_LENGTH = 5, 4


def password_for(visit: Visit, vm_name: str, seed: str) -> str:
    digits = derived(visit.token, f"password {vm_name} {seed}")
    letters = "".join(_LETTERS[int(digit, 16)] for digit in digits)
    starts = range(0, _GROUPS * _GROUP_LENGTH, _GROUP_LENGTH)
    # Windows wants three kinds of characters, hence the capital.
    return "-".join(letters[start : start + _GROUP_LENGTH] for start in starts).capitalize()


def seed_of(visit: Visit) -> str | None:
    """For the address of the page that will show the password."""
    return _signed(visit, visit.form["once"]) if "once" in visit.form else None


def seed_in_address(visit: Visit) -> str | None:
    """None in another session, which would work out a password that no VM has."""
    seed = visit.query("login")
    return seed if is_same(seed, _signed(visit, seed.partition(".")[0])) else None


def _signed(visit: Visit, value: str) -> str:
    return f"{value}.{derived(visit.token, f'seed {value}')[:12]}"
