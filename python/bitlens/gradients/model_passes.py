"""Deciding whether a pass runs in the engine or records for autograd, and running it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from bitlens import _core
from bitlens.activations.batch import Batch, native_input
from bitlens.activations.hooks import Attachment, HookRegistry
from bitlens.activations.watch import GradientWanted, GradientWatch
from bitlens.gradients.hook_calls import HookCalls
from bitlens.gradients.interpreter import Interpreter
from bitlens.lens.model_weights import ModelWeights


@dataclass(frozen=True)
class Pass:
    """What one call runs. See BatchInput in include/bitlens/batch.h."""

    tokens: Tensor | None
    mask: Tensor | None
    output: _core.Output
    residual: Tensor | None = None
    first_layer: int = 0
    stop_layer: int | None = None
    tiles: Sequence[Sequence[_core.ImageTile]] = ()


class ModelPasses(ModelWeights):
    """A pass records for autograd if gradients are enabled, and something in it asks for one."""

    engine: _core.Model
    registry: HookRegistry
    # Keeps only each layer's input and hooked activations, and computes the rest again backwards.
    recompute_layers = False
    _records_all = False
    _has_warned: frozenset[str] = frozenset()

    def new_batch(
        self,
        hooks: Sequence[Attachment] = (),
        capacity: int = 0,
        options: _core.HookOptions | None = None,
        watch: GradientWatch | None = None,
    ) -> Batch:
        """A batch with the model's settings, its attached hooks, and then `hooks`."""
        self.weights.check_lora()
        adapter = self.lora.resident() if self.lora else None
        options = options or self.cfg.hook_options()
        batch = Batch(self.engine, options, self.weights.adjustments, capacity, adapter)
        batch.set_hooks([*self.registry.active(), *hooks], watch)
        return batch

    def run_pass(
        self, work: Pass, hooks: Sequence[Attachment] = (), options: _core.HookOptions | None = None
    ) -> Tensor:
        """The output of a pass with the attached hooks, and then `hooks`."""
        # What a hook made of an activation of fast math would spoil the gradient.
        watch = GradientWatch(keeps=self.engine.info.math == _core.Math.exact)
        every = [*self.registry.active(), *self.registry.active("bwd"), *hooks]
        if not (torch.is_grad_enabled() and self._asks_for_gradients(work, every)):
            forward = [hook for hook in hooks if hook.direction == "fwd"]
            batch = self.new_batch(forward, 0, options, watch if torch.is_grad_enabled() else None)
            try:
                return batch.run(**vars(work))
            except GradientWanted:
                del batch
            if not watch.results:
                self._warn_once(
                    "a hook turned out to need a gradient, so the pass starts again and calls its "
                    "hooks again; call model.requires_grad_() first to have them called once"
                )
        return self._run_in_torch(work, HookCalls(every, watch.results), options)

    def warn_once_if_half(self, message: str) -> None:
        """Warns if activations are bf16 or f16. "{}" in the message stands for which."""
        dtype = self.engine.info.dtype.name
        if dtype != "f32":
            self._warn_once(f'{message.format(dtype)}; load it with dtype="f32"')

    def _warn_once(self, message: str) -> None:
        if message not in self._has_warned:
            self._has_warned |= {message}
            warnings.warn(message, stacklevel=4)

    def _asks_for_gradients(self, work: Pass, hooks: list[Attachment]) -> bool:
        return (
            self._records_all
            or any(hook.direction == "bwd" for hook in hooks)
            or (work.residual is not None and work.residual.requires_grad)
            or (self.lora is not None and self.lora.is_training)
        )

    def _run_in_torch(
        self, work: Pass, hooks: HookCalls, options: _core.HookOptions | None
    ) -> Tensor:
        self.warn_once_if_half(
            "this model runs in {}, but a pass with gradients in f32, so the difference between a "
            "call with them and one without includes rounding, which can outweigh a small effect"
        )
        self.weights.check_lora()
        instructions = _core.trace_pass(
            self.engine,
            options or self.cfg.hook_options(),
            self.weights.adjustments,
            list(hooks.forward),
            *native_input(work.tokens, work.mask, work.residual),
            work.first_layer,
            work.stop_layer,
            work.output,
            work.tiles,
        )
        interpreter = Interpreter(hooks, self.lora, work.residual, self._records_all)
        result = interpreter.run(instructions, self.recompute_layers)
        has_logits = work.output in (_core.Output.logits, _core.Output.last_logits)
        if has_logits and not result.detach().sum().isfinite():
            raise _core.Error(
                "expected finite logits, found NaN or infinity; a hook may have caused them, or a "
                "weight may be corrupt"
            )
        return result
