"""How much host memory a job takes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hdanet.images.planning import Plan


def peak_bytes(plan: "Plan") -> int:
    return plan.header.pixels * plan.scale**2 * 8
