"""A worker's one state, which only moves forward."""

import math
import threading
import time
from enum import IntEnum

from hdanet.errors import HDANetError


class State(IntEnum):
    SERVING = 0
    DRAINING = 1
    """It takes no more jobs, and lets the running ones end."""
    STOPPED = 2
    """It holds no job, and no longer reports."""


class Lifecycle:
    def __init__(self) -> None:
        self._reached = {state: threading.Event() for state in State}
        self.advance(State.SERVING)
        self._give_up_at = math.inf
        self.fault: HDANetError | None = None
        """What made this process unfit to go on."""

    @property
    def state(self) -> State:
        return max(state for state in State if self._reached[state].is_set())

    def reached(self, state: State) -> threading.Event:
        return self._reached[state]

    def advance(self, state: State) -> None:
        for earlier in State:
            if earlier <= state:
                self._reached[earlier].set()

    def request_stop(self, patience_seconds: float) -> None:
        """Safe in a signal handler, since it takes no lock."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + patience_seconds)

    def abort(self, fault: HDANetError) -> None:
        self.fault = fault
        self.advance(State.DRAINING)
        self.request_stop(0)

    def wait_for_stop_request(self) -> None:
        while self._give_up_at == math.inf:
            time.sleep(0.1)

    @property
    def out_of_patience(self) -> bool:
        return time.monotonic() >= self._give_up_at
