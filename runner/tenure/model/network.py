"""A network of the site, and the addresses that it hands out."""

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, IPvAnyNetwork, model_validator

from tenure.model.names import Domain, Key, Words
from tenure.model.request import Address
from tenure.model.units import split_range
from tenure.model.validation import FieldError, Model


class Network(Model):
    bridge: Key
    vlan: Annotated[int, Field(ge=1, le=4094)] | None = None
    subnet: IPvAnyNetwork | None = None
    gateway: Address | None = None
    range: (
        Annotated[tuple[Address, Address], BeforeValidator(split_range, json_schema_input_type=str)]
        | None
    ) = None
    nameserver: Annotated[tuple[Address, ...], Words] | None = None
    searchdomain: Annotated[tuple[Domain, ...], Words] | None = None
    allow: Annotated[tuple[str, ...], Words] | None = None
    ipfilter: bool = False
    """Proxmox's firewall drops what a guest sends from any address but its own."""
    exclusive: bool = False
    """Nothing but tenure is given addresses in the range."""

    @model_validator(mode="after")
    def _inside_the_subnet(self) -> Self:
        for key in ("ipfilter", "exclusive"):
            if getattr(self, key) and self.subnet is None:
                raise FieldError((key,), "needs a subnet")
        for key, addresses in (("gateway", [self.gateway]), ("range", self.range or ())):
            for address in filter(None, addresses):
                if self.subnet is None:
                    raise FieldError((key,), "needs a subnet")
                if ip_address(address) not in self.subnet:
                    raise FieldError((key,), f"has {address}, which is outside {self.subnet}")
        if self.range and int(ip_address(self.range[0])) > int(ip_address(self.range[1])):
            raise FieldError(("range",), "ends before it starts")
        return self

    def is_host(self, address: str) -> bool:
        """Whether a guest could have this address here."""
        if self.subnet is None or address == self.gateway:
            return False
        parsed = ip_address(address)
        edges = (self.subnet.network_address, self.subnet.broadcast_address)
        return parsed in self.subnet and (self.subnet.num_addresses <= 2 or parsed not in edges)

    @property
    def size(self) -> int:
        first, last = self._bounds()
        return last - first + 1

    def hands_out(self, address: str) -> bool:
        first, last = self._bounds()
        return self.is_host(address) and first <= int(ip_address(address)) <= last

    def addresses_after(self, previous: str | None) -> Iterator[str]:
        """The range, starting behind `previous` and wrapping round."""
        first, last = self._bounds()
        kind = IPv6Address if self.subnet and self.subnet.version == 6 else IPv4Address
        start = int(ip_address(previous)) + 1 if previous and self.hands_out(previous) else first
        for numbers in (range(start, last + 1), range(first, start)):
            yield from filter(self.is_host, (str(kind(number)) for number in numbers))

    def _bounds(self) -> tuple[int, int]:
        if self.range:
            return int(ip_address(self.range[0])), int(ip_address(self.range[1]))
        if self.subnet is None:
            return 1, 0
        return int(self.subnet.network_address), int(self.subnet.broadcast_address)
