"""How many cores torch uses, thread by thread."""

import threading
from collections.abc import Callable

import torch

_changing = threading.Lock()


def use_cores(count: int) -> None:
    """For torch's work on this thread alone."""
    with _changing:
        torch.get_num_threads()  # a thread's first call sets it to the default, which would undo what follows
        default = _on_a_new_thread(torch.get_num_threads)
        torch.set_num_threads(count)
        # That also became the default of threads yet to start, which belong to the program that we are a guest in.
        _on_a_new_thread(lambda: torch.set_num_threads(default))


def _on_a_new_thread[T](work: Callable[[], T]) -> T:
    results: list[T] = []
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]
