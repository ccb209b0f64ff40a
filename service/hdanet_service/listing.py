"""The query of `GET /v1/jobs`."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import QueryParams

from hdanet.api import Status
from hdanet.errors import InvalidOption
from hdanet.options import quoted


class JobsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    status: list[Status] = Field(default=[], description="Only jobs with one of these. Repeat it, or use commas.")
    key_name: str | None = Field(default=None, description="Only this key's jobs. For operators.")
    limit: int = Field(default=100, ge=1, le=1000, description="The most jobs on a page.")
    before: str | None = Field(default=None, pattern=r"^[0-9.]+:[0-9a-f]{32}$", description="As `next` gives it.")

    @classmethod
    def parse(cls, query: QueryParams) -> Self:
        statuses = {word.strip().lower() for value in query.getlist("status") for word in value.split(",")} - {""}
        try:
            return cls.model_validate({name: value for name, value in query.items() if value} | {"status": statuses})
        except ValidationError as error:
            fault = error.errors()[0]
            name = quoted(fault["loc"][0]) if fault["loc"] else "The query"
            raise InvalidOption(f"{name} cannot be {quoted(fault['input'])}: {fault['msg']}.") from None
