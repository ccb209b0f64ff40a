"""Takes one size class's jobs from their queues."""

import threading
from collections.abc import Callable

from hdanet_jobs.ledger import Ledger
from hdanet_jobs.queues import Queue, Registration

_POLL_SECONDS = 0.1  # between looks at the queues of models that are not shipped


def listen(
    ledger: Ledger,
    queues: list[Queue],
    has_room: Callable[[], bool],
    dispatch: Callable[[str, Queue], None],
    stop: threading.Event,
) -> None:
    """The first queue is that of the shipped models.

    It waits on one queue at a time, since only then does RQ dequeue with an atomic move. And it listens only while a
    slot is free, once for the whole class: Redis serves listeners in turn, so a burst is spread over all workers.
    """
    with Registration(queues) as registration:
        while not stop.is_set():
            registration.renew()
            if has_room() and not stop.is_set():
                queue = (len(queues) > 1 and ledger.next_queue(queues)) or queues[0]
                if job_id := queue.take(1 if len(queues) == 1 else _POLL_SECONDS):
                    dispatch(job_id, queue)
