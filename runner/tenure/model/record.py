"""The base of typed results. They stay typed until a front serialises them."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, PlainSerializer

from tenure.clock import timestamp

Time = Annotated[datetime, PlainSerializer(timestamp)]
Gib = int | float
"""Whole sizes are printed without a decimal point."""


class Record(BaseModel):
    """The names of the fields are the keys of `--json`, and so are public."""

    # Building validators is most of the cost of importing the models.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def as_json(self) -> dict[str, Any]:
        """A field that was never set is left out. One that was set to None is null."""
        return self.model_dump(by_alias=True, exclude_unset=True)
