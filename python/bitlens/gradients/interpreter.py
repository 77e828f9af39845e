"""Runs the instructions of `_core.trace_pass` in torch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from bitlens import _core
from bitlens.activations.backward import with_gradient
from bitlens.gradients import attention, elements, experts, products, recurrences
from bitlens.gradients.hook_calls import HookCalls
from bitlens.lens.lora import Lora

# An instruction calls the function of its name, with its inputs and then its settings.
OPERATIONS: dict[str, Callable[..., Tensor]] = {
    name: function
    for module in (attention, elements, experts, products, recurrences)
    for name, function in vars(module).items()
    if callable(function)
}
ABSENT = -1


@dataclass(frozen=True)
class Step:
    """An instruction, ready to run."""

    place: int
    function: Callable[..., Tensor]
    inputs: list[int]
    shape: list[int]
    layer: int  # Steps with the same number are in one layer.
    is_hooked: bool
    has_forward_hooks: bool


def hook(x: Tensor, hook: Callable[[Tensor], Tensor], is_flat: int) -> Tensor:
    """What the hooks of a point leave. A flat point has one axis for all its rows."""
    return hook(x.flatten(0, -2)).reshape_as(x) if is_flat else hook(x)


class Interpreter:
    """One pass. With `records_all`, every activation requires a gradient."""

    def __init__(
        self, hooks: HookCalls, lora: Lora | None, residual: Tensor | None, records_all: bool
    ) -> None:
        self._hooks, self._lora = hooks, lora
        start = with_gradient if records_all else elements.reshape
        self._operations: dict[str, Callable[..., Tensor]] = OPERATIONS | {
            "hook": hook,
            "constant": lambda values: values,
            "input": lambda values: start(values),
        }
        if residual is not None:
            self._operations["residual"] = lambda: start(residual.to("cpu", torch.float32))

    def run(self, instructions: list[_core.Instruction], recomputes: bool) -> Tensor:
        """The last instruction's result. `recomputes` keeps less of each layer for autograd."""
        steps = without_unused(list(self._prepare(instructions)))
        last_use = {source: step.place for step in steps for source in step.inputs}
        values: dict[int, Tensor] = {}
        for run in split_into_runs(steps):
            if recomputes and not run[0].has_forward_hooks:
                needed = {s: values[s] for step in run for s in step.inputs if s in values}
                again = partial(run_on_a_copy, run, last_use)
                values |= checkpoint(again, needed, use_reentrant=False, preserve_rng_state=False)
                values = {s: x for s, x in values.items() if last_use.get(s, s + 1) > run[-1].place}
            else:
                run_steps(run, last_use, values)
        return values[steps[-1].place]

    def _prepare(self, instructions: list[_core.Instruction]) -> Iterator[Step]:
        layer = 0
        for place, instruction in enumerate(instructions):
            if instruction.operation == "enter_layer":
                layer += 1
                continue
            given = instruction.settings
            points = [name for key, name in given.items() if key.endswith("hook")]
            settings = {key: self._convert(key, value) for key, value in given.items()}
            function = partial(self._operations[instruction.operation], **settings)
            has_forward_hooks = any(map(self._hooks.has_forward, points))
            inputs, shape = instruction.inputs, instruction.shape
            yield Step(place, function, inputs, shape, layer, bool(points), has_forward_hooks)

    def _convert(self, key: str, setting: Any) -> Any:
        if key.endswith("hook"):
            return partial(self._hooks.call, setting)
        if isinstance(setting, np.ndarray):
            return torch.from_numpy(setting)
        if isinstance(setting, _core.PackedWeights):
            return products.Linear(
                setting, self._lora.factors_of(setting.name) if self._lora else None
            )
        return (
            [self._convert(key, item) for item in setting] if isinstance(setting, list) else setting
        )


def without_unused(steps: list[Step]) -> list[Step]:
    """Only those that the result or a hook depends on."""
    needed = {steps[-1].place}
    for step in reversed(steps):
        if step.place in needed or step.is_hooked:
            needed.update([step.place, *step.inputs])
    return [step for step in steps if step.place in needed]


def split_into_runs(steps: list[Step]) -> Iterator[list[Step]]:
    """Cuts between layers, and around forward hooks, which must not be called a second time."""
    run = steps[:1]
    for step in steps[1:]:
        if (step.layer, step.has_forward_hooks) != (run[0].layer, run[0].has_forward_hooks):
            yield run
            run = []
        run.append(step)
    yield run


def run_steps(steps: list[Step], last_use: dict[int, int], values: dict[int, Tensor]) -> None:
    """Adds the steps' results to `values`, and removes what no later step needs."""
    for step in steps:
        result = step.function(*(None if s == ABSENT else values[s] for s in step.inputs))
        if step.shape and list(result.shape[2:]) != step.shape:
            result = result.reshape(len(result), -1, *step.shape)
        values[step.place] = result
        for source in step.inputs:
            if last_use[source] == step.place:
                values.pop(source, None)


def run_on_a_copy(
    steps: list[Step], last_use: dict[int, int], inputs: dict[int, Tensor]
) -> dict[int, Tensor]:
    """`run_steps`, which leaves its inputs for the backward pass to start from again."""
    values = dict(inputs)
    run_steps(steps, last_use, values)
    return values
