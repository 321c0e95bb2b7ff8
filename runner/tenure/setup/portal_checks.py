"""The checks of `doctor` for a site that has a portal."""

from collections.abc import Iterator

from tenure.ledger import key_values
from tenure.ledger.ledger import Ledger
from tenure.model.portal import NOVNC_ENTRY
from tenure.model.sitefile import SiteFile
from tenure.setup.findings import Finding, ok, warning


def check_portal(file: SiteFile, ledger: Ledger) -> Iterator[Finding]:
    with ledger.read() as db:
        url = file.site.portal.url or db.key_values.get(key_values.PORTAL_URL)
    if not url and "portal" not in file.site.model_fields_set:
        return
    folder = file.resolve(file.site.portal.novnc)
    if (folder / NOVNC_ENTRY).is_file():
        yield ok("portal", f"{url or 'not started yet'}, with noVNC from {folder}")
    else:
        message = f"noVNC is not in {folder}, so the portal has no console."
        hint = "Name its folder in portal.novnc, or on Debian and Ubuntu run:"
        yield warning("portal", message, hint, "apt install novnc")
