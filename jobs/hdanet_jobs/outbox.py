"""Endings that a webhook has yet to hear of. The step that ends a job puts them there."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from hdanet_jobs.errors import IncompatibleJob
from hdanet_jobs.record import Record
from hdanet_jobs.steps import Steps

Outcome = Literal["delivered", "retried", "abandoned"]


class Letter(NamedTuple):
    receiver: str
    """Its host and port."""
    tries: int
    """This one included."""
    record: Record
    """As it was when the job ended."""


class Outbox:
    def __init__(self, steps: Steps) -> None:
        self._step = steps

    def take(self, busy: Mapping[str, int], at_once: int, lease_seconds: float) -> list[Letter]:
        """Those that are due: for each receiver, `at_once` less those that `busy` says are under way."""
        taken = self._step("take_letters", busy=busy, at_once=at_once, lease=lease_seconds)
        letters = []
        for receiver, tries, flat in taken:
            with suppress(IncompatibleJob):  # It is left to a newer gateway.
                letters.append(Letter(receiver, tries, Record.from_hash(flat)))
        return letters

    def settle(self, letter: Letter, outcome: Outcome, delay: float) -> None:
        self._step("settle_letter", id=letter.record.id, receiver=letter.receiver, outcome=outcome, delay=delay)
