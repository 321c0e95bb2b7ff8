"""fakepve, corrected toward what Proxmox VE really does. Each module covers one subject."""

from tenure.demo.standin.access import Access
from tenure.demo.standin.clone import Clone
from tenure.demo.standin.config import Config
from tenure.demo.standin.guests import Guests
from tenure.demo.standin.listing import Listing
from tenure.demo.standin.power import Power
from tenure.demo.standin.tasks import Tasks
from tenure.demo.standin.transport import Transport
from tenure.demo.standin.volumes import Volumes


class StandIn(Transport, Access, Tasks, Listing, Volumes, Config, Clone, Power, Guests):
    """The cluster's state and its API. Touch it only from its own event loop."""
