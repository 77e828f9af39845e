"""`model.lora`: an adapter of torch parameters, which is applied beside the packed weights."""

import json
import math
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import safetensors.torch
import torch
import xxhash
from torch import Tensor

from bitlens import _core
from bitlens.activations.batch import as_floats

# What transformers puts before the names of a decoder's layers, where that is not "model.".
WRAPPERS = {"gpt2": "transformer.", "gpt_neox": "gpt_neox."}


def suits_peft(modules: Iterable[str]) -> bool:
    """transformers' routers and Mamba's output are not plain linear layers, which PEFT needs."""
    return not any(module.endswith((".router", ".mamba.out")) for module in modules)


class Factors(NamedTuple):
    """They add `scale * up @ down` to a matrix."""

    down: Tensor  # [rank, inputs]: PEFT's A.
    up: Tensor  # [outputs, rank]: PEFT's B.
    scale: float


class Lora:
    """`factors` go by transformers' names for the matrices, such as "layers.3.mlp.up_proj"."""

    def __init__(self, engine: _core.Model, factors: dict[str, Factors]) -> None:
        self.factors = factors
        self.enabled = True
        self._engine = engine
        self._modules = {
            module: (target.name, rows)
            for target in _core.adapter_targets(engine)
            if target.name in factors
            for module, rows in target.modules.items()
        }
        self._resident: tuple[str, _core.Adapter] | None = None

    @classmethod
    def load(cls, engine: _core.Model, path: str | os.PathLike[str]) -> Self:
        """Reads a PEFT, MLX or GGUF adapter. It is frozen until `requires_grad_`."""
        factors = {}
        for name, update in _core.read_adapter(engine, Path(path)).items():
            down = torch.from_numpy(update.down.reshape(update.rank, -1))
            up = torch.from_numpy(update.up.reshape(-1, update.rank))
            factors[name] = Factors(torch.nn.Parameter(down), torch.nn.Parameter(up), update.scale)
        return cls(engine, factors).requires_grad_(False)

    @classmethod
    def new(
        cls, engine: _core.Model, rank: int, alpha: float, targets: Sequence[str] | None
    ) -> Self:
        """A trainable adapter that starts as no change. See `Model.add_lora`."""
        if rank < 1:
            raise ValueError(f"expected a rank of 1 or more, found {rank}")
        known = _core.adapter_targets(engine)
        chosen = []
        if targets in (None, "all-linear"):
            targets = []
            chosen = [t for t in known if t.name != "lm_head" and suits_peft(t.modules)]
        for ending in [targets] if isinstance(targets, str) else targets or []:
            if not (found := [t for t in known if f".{t.name}".endswith(f".{ending}")]):
                words = sorted({target.name.rpartition(".")[2] for target in known})
                raise ValueError(f"no matrix is named {ending}; this model has {', '.join(words)}")
            chosen += found
        if not chosen:
            raise ValueError("expected the name of a matrix to adapt, found none")
        factors = {}
        for target in chosen:
            down = (2 * torch.rand(rank, target.columns) - 1) / math.sqrt(target.columns)
            up = torch.nn.Parameter(torch.zeros(target.rows, rank))
            factors[target.name] = Factors(torch.nn.Parameter(down), up, alpha / rank)
        return cls(engine, factors)

    def __repr__(self) -> str:
        count = sum(parameter.numel() for parameter in self.parameters())
        state = "on" if self.enabled else "off"
        return f"Lora({len(self.factors)} matrices, {count:,} parameters, {state})"

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """The factors, under the endings that PEFT gives them."""
        for name, factors in self.factors.items():
            yield f"{name}.lora_A.weight", factors.down
            yield f"{name}.lora_B.weight", factors.up

    def parameters(self) -> Iterator[Tensor]:
        """The factors, for an optimizer."""
        return (parameter for _, parameter in self.named_parameters())

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Makes the factors trainable, or freezes them."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    @property
    def is_training(self) -> bool:
        """Whether a pass must record gradients for it."""
        return self.enabled and any(parameter.requires_grad for parameter in self.parameters())

    @contextmanager
    def disabled(self) -> Iterator[None]:
        """Runs the base model for the length of a `with` block."""
        was_enabled, self.enabled = self.enabled, False
        try:
            yield
        finally:
            self.enabled = was_enabled

    def factors_of(self, module: str) -> Factors | None:
        """What it adds now to a matrix such as "blocks.3.attn.q", if anything."""
        if not self.enabled or module not in self._modules:
            return None
        name, rows = self._modules[module]
        factors = self.factors[name]
        return factors._replace(up=factors.up[rows]) if rows else factors

    def digest(self) -> str | None:
        """A hash of what it adds now. Only the values show an edit that went through `data`."""
        if not self.enabled:
            return None
        digest = xxhash.xxh3_128()
        for name, (down, up, scale) in self.factors.items():
            for part in (f"{name} {scale}".encode(), as_floats(down).data, as_floats(up).data):
                digest.update(part)
        return digest.hexdigest()

    def resident(self) -> _core.Adapter | None:
        """The engine's copy of the factors as they are now, or None if it is off."""
        if (digest := self.digest()) is None:
            return None
        if self._resident is None or self._resident[0] != digest:
            updates = {
                name: _core.LowRankUpdate(scale, as_floats(down), as_floats(up))
                for name, (down, up, scale) in self.factors.items()
            }
            self._resident = digest, _core.Adapter(self._engine, updates)
        return self._resident[1]

    def save(self, folder: str | os.PathLike[str], wrapper: str | None = None) -> None:
        """Writes a folder that PEFT loads.

        `wrapper` is what transformers' model has before "layers". Where that has a vision tower,
        it is as a rule "model.language_model.".
        """
        if not suits_peft(self._modules):
            message = "PEFT may refuse or drop the factors of routers and of Mamba's output"
            warnings.warn(message, stacklevel=2)
        family, can_see = self._engine.info.shape.family, self._engine.info.can_see
        if wrapper is None:
            wrapper = WRAPPERS.get(family, "model.language_model." if can_see else "model.")
        named = {n if n == "lm_head" else wrapper + n: own for n, own in self.factors.items()}
        tensors = {
            f"base_model.model.{name}.lora_{letter}.weight": part.detach().contiguous()
            for name, own in named.items()
            for letter, part in (("A", own.down), ("B", own.up))
        }
        ranks = {name: len(own.down) for name, own in named.items()}
        alphas = {name: len(own.down) * own.scale for name, own in named.items()}
        rank, alpha = next(iter(ranks.values())), next(iter(alphas.values()))
        config = {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "r": rank,
            "lora_alpha": alpha,
            "rank_pattern": {name: own for name, own in ranks.items() if own != rank},
            "alpha_pattern": {name: own for name, own in alphas.items() if own != alpha},
            "target_modules": list(named),
            "fan_in_fan_out": family == "gpt2",
        }
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as staging:
            Path(staging, "adapter_model.safetensors").write_bytes(
                safetensors.torch.save(tensors, {"format": "pt"})
            )
            Path(staging, "adapter_config.json").write_text(json.dumps(config, indent=2))
            for file in list(Path(staging).iterdir()):
                file.replace(Path(folder, file.name))
