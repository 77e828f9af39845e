"""Noticing that a forward hook wants a gradient, in a pass that records none."""

from collections import defaultdict, deque

from torch import Tensor

MOST_KEPT_BYTES = 256 << 20


class GradientWanted(Exception):
    """Ends a pass, which must then be run again in torch."""


class GradientWatch:
    """Keeps what hooks leave, so that a pass can be run again without calling them twice."""

    def __init__(self, keeps: bool) -> None:
        # By the name of the point, in the order of the calls. None: its hooks only read.
        self.results: dict[str, deque[Tensor | None]] = defaultdict(deque)
        self._room = MOST_KEPT_BYTES if keeps else -1

    def note(self, name: str, result: Tensor | None) -> None:
        """Raises `GradientWanted` for a result that requires a gradient."""
        is_wanted = result is not None and result.requires_grad
        self._room -= 0 if result is None else result.nbytes
        if self._room >= 0:
            # A later hook may change a tensor that it shares with this one.
            self.results[name].append(result if result is None or is_wanted else result.clone())
        else:
            self.results.clear()
        if is_wanted:
            raise GradientWanted
