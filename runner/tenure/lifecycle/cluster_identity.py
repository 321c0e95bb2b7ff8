"""Checks that the cluster is the ledger's own. On any other, every VM would look lost."""

from tenure.errors import FailedError, InvalidError, RefusedError
from tenure.ledger import key_values
from tenure.ledger.ledger import Ledger, LedgerSession
from tenure.lifecycle.guest_match import LostError, find
from tenure.model.vm import Vm
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError, ProxmoxError

_MOST_GUESTS_ASKED = 20


class WrongClusterError(InvalidError):
    def __init__(self, url: str, why: str) -> None:
        super().__init__(
            "wrong_cluster",
            f"The cluster at {url} is not the one that this ledger belongs to: {why}.",
            "Correct proxmox.url. If it is the right cluster, for example after a reinstall, "
            "an admin can run `tenure ledger rebind`.",
        )


def identity_of(proxmox: Proxmox) -> str | None:
    """The fingerprint of the cluster's CA, which is made once and is the same on every node."""
    try:
        rows = proxmox.api.get("nodes", "localhost", "certificates", "info")
    except (ProxmoxError, ForbiddenError) as error:
        if isinstance(error, ProxmoxError) and error.is_passing_fault:
            raise
        return None
    of_ca = (row for row in rows if str(row.get("filename")).endswith("pve-root-ca.pem"))
    return next((row.get("fingerprint") for row in of_ca), None)


class ClusterCheck:
    """It reads the ledger at once, since the check itself may run in any thread."""

    def __init__(self, ledger: Ledger) -> None:
        self._learned: str | None = None
        with ledger.read() as db:
            self._known: str | None = db.key_values.get(key_values.CLUSTER)
            self._vms = [] if self._known else db.vms.with_trash()

    def __call__(self, proxmox: Proxmox) -> None:
        """A cluster whose identity cannot be read is not refused."""
        if (found := identity_of(proxmox)) is None:
            return
        if self._known is None:
            if not self._vms or self._has_a_guest_of_ours(proxmox):
                self._known = self._learned = found
        elif found != self._known:
            raise WrongClusterError(proxmox.api.url, "it has a different certificate authority")

    def remember(self, db: LedgerSession) -> None:
        """Only jobs store what was learned, so that a read or a dry run changes nothing."""
        if self._learned and db.key_values.get(key_values.CLUSTER) is None:
            db.key_values.set(key_values.CLUSTER, self._learned)

    def _has_a_guest_of_ours(self, proxmox: Proxmox) -> bool:
        """For a ledger of the first release. Raises if none is there though some should be."""
        listed = proxmox.listing().guests

        def likeliest_first(vm: Vm) -> tuple[bool, bool]:
            guest = listed.get(vm.vmid)
            return guest is None, guest is None or guest.name != vm.name

        is_certain = True
        for vm in sorted(self._vms, key=likeliest_first)[:_MOST_GUESTS_ASKED]:
            try:
                find(proxmox, vm)
            except LostError:
                continue
            except (FailedError, ForbiddenError):
                is_certain = False
                continue
            except RefusedError:
                pass  # It has become a template, and is ours all the same.
            return True
        if is_certain and any(vm.state is vm.idle_state for vm in self._vms):
            raise WrongClusterError(proxmox.api.url, "none of the ledger's VMs is there")
        return False
