"""Has Pillow save an animation in a child process, which a canceled job can kill.

AVIF's encoder looks dozens of frames ahead and codes them in one call, which nothing can interrupt. This file is also
the child's program, and so imports nothing of HDANet's.
"""

import io
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import Any

from PIL import Image

TimedImage = tuple[Image.Image, int]
"""With its milliseconds."""


def save_apart(frames: Iterable[TimedImage], options: dict[str, Any], check: Callable[[], None]) -> bytes:
    """What `frames` or `check` raises ends the child at once."""
    with ExitStack() as stack:
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        # A group of its own keeps Ctrl-C from it, which is for the parent to answer.
        child = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=pipe, stdout=pipe, stderr=quiet, process_group=0
        )
        stack.enter_context(suppress(BrokenPipeError))  # It has died, and its status says how.
        stack.enter_context(child)
        assert child.stdin
        assert child.stdout
        reply = stack.enter_context(ThreadPoolExecutor(1)).submit(child.stdout.read)
        stack.callback(child.kill)
        for frame in frames:
            pickle.dump(frame, child.stdin)
        pickle.dump(options, child.stdin)
        child.stdin.flush()
        while not wait([reply], 0.05).done:
            check()
        child.wait()
    if child.returncode == -signal.SIGKILL:
        raise MemoryError
    if child.returncode:
        raise RuntimeError(f"The encoder's process ended with status {child.returncode}.")
    if isinstance(outcome := pickle.loads(reply.result()), Exception):
        raise outcome
    return bytes(outcome)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _save() -> bytes:
    frames: list[TimedImage] = []
    while not isinstance(message := pickle.load(sys.stdin.buffer), dict):
        frames.append(message)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    (first, *rest), durations = zip(*frames, strict=True)
    first.save(buffer := io.BytesIO(), save_all=True, append_images=rest, duration=durations, **message)
    return buffer.getvalue()


if __name__ == "__main__":
    try:
        pickle.dump(_save(), sys.stdout.buffer)
    except Exception as error:
        pickle.dump(error, sys.stdout.buffer)
