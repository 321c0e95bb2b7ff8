"""What the site charges for what is allocated."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from tenure.model.validation import Model

Price = Annotated[Decimal, Field(ge=0, le=10**9)]


class Prices(Model):
    core_hour: Price = Decimal(0)
    memory_gib_hour: Price = Decimal(0)
    disk_gib_month: Price = Decimal(0)
    """For a whole calendar month, however long that is."""
    currency: Annotated[str, Field(max_length=16)] | None = None
