"""fakepve, corrected toward what Proxmox VE really does. Each module covers one subject."""

from tenure_demo.standin.access import Access
from tenure_demo.standin.clone import Clone
from tenure_demo.standin.config import Config
from tenure_demo.standin.config_access import ConfigAccess
from tenure_demo.standin.consoles import Consoles
from tenure_demo.standin.guests import Guests
from tenure_demo.standin.listing import Listing
from tenure_demo.standin.power import Power
from tenure_demo.standin.storages import Storages
from tenure_demo.standin.tasks import Tasks
from tenure_demo.standin.transport import Transport
from tenure_demo.standin.usage import Usage
from tenure_demo.standin.volumes import Volumes


class StandIn(
    Consoles,
    Transport,
    Access,
    Guests,
    Tasks,
    Listing,
    Usage,
    Storages,
    Volumes,
    Config,
    ConfigAccess,
    Clone,
    Power,
):
    """The cluster's state and its API. Touch it only from its own event loop."""
