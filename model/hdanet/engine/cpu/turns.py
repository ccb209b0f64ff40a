"""How threads share a network's work inside one kernel, with no lock and no return to Python between its layers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numpy.typing import NDArray

from hdanet.engine.cpu.cells import Neighbours
from hdanet.engine.cpu.simd import I32, INDEX, address, instruction, routine

NAP = 20  # microseconds


@instruction(types.int64)
def increase(builder: ir.IRBuilder, counters: Any, index: Any) -> Any:
    """Gives the count before. Whoever reads the new one also sees all that this thread has written."""
    return builder.atomic_rmw("add", address(builder, counters, index, INDEX), INDEX(1), "acq_rel")


@instruction(types.int64)
def _read(builder: ir.IRBuilder, counters: Any, index: Any) -> Any:
    return builder.load_atomic(address(builder, counters, index, INDEX), "acquire", 8)


@instruction(types.none)
def _nap(builder: ir.IRBuilder, microseconds: Any) -> None:
    sleep = cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, [I32]), "usleep")
    builder.call(sleep, [builder.trunc(microseconds, I32)])


@routine
def wait_for(around: Neighbours, phases_done: NDArray[np.int64], phase: int) -> None:
    """Until those cells have had all the phases before this one."""
    for i in range(3):
        for j in range(3):
            while around[i, j] >= 0 and _read(phases_done, around[i, j]) < phase:
                _nap(NAP)
