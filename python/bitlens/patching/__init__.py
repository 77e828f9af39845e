"""Activation patching: sweeps, the runs under them, and their heat maps."""

from bitlens.patching.patched_runs import Patch, PatchedRuns, by_position
from bitlens.patching.sweeps import (
    AXES,
    FLAGS,
    By,
    Metric,
    Sweep,
    ends_in_padding,
    list_patches,
    sweep,
)

__all__ = [
    "AXES",
    "By",
    "FLAGS",
    "Metric",
    "Patch",
    "PatchedRuns",
    "Sweep",
    "by_position",
    "ends_in_padding",
    "list_patches",
    "sweep",
]
