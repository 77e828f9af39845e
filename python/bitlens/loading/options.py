"""Loading options, from their Python spellings to the engine's."""

import enum
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import torch

from bitlens import _core
from bitlens.progress import ProgressBar

Math = Literal["exact", "fast"]
Choice = TypeVar("Choice", bound=enum.Enum)

TORCH_DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def choose(choices: type[Choice], name: str, what: str) -> Choice:
    """The member of an enumeration that has this name."""
    if name not in choices.__members__:
        raise ValueError(
            f"expected {what} to be one of {list(choices.__members__)}, found {name!r}"
        )
    return choices[name]


def dtype_name(dtype: str | torch.dtype | None) -> str:
    """The engine's name for any of "bf16", "bfloat16" and `torch.bfloat16`."""
    spelling = str(dtype or "auto").removeprefix("torch.")
    for name, known in TORCH_DTYPES.items():
        if f"torch.{spelling}" == str(known):
            return name
    return spelling


@dataclass(frozen=True)
class Source:
    """Where a model comes from and how it is loaded: enough to load it again elsewhere."""

    name: str
    dtype: str
    math: Math
    kv_dtype: str
    quantize: str | None
    device: str
    threads: int
    context: int
    draft: str = "none"
    draft_length: int = 0
    mmproj: str | None = None
    image_tokens: int = 0

    def load(self) -> _core.Model:
        """Loads the model, which is downloaded first if need be."""
        options = self.load_options()
        return _core.Model.load(resolve(self.name), options)

    def load_options(self) -> _core.LoadOptions:
        """The options, as the engine takes them."""
        options = _core.LoadOptions()
        if self.dtype != "auto":
            options.dtype = choose(_core.DType, self.dtype, "dtype")
        if self.kv_dtype == "q8_0":
            options.kv_quantization = _core.KvQuantization.q8_0
        elif self.kv_dtype != "auto":
            options.kv_dtype = choose(_core.DType, self.kv_dtype, "a kv_dtype other than q8_0")
        options.math = choose(_core.Math, self.math, "math")
        options.quantize = self.quantize or ""
        options.device = self.device
        options.threads = self.threads
        options.context = self.context
        options.draft_head = self.draft == "auto"
        options.image_tokens = self.image_tokens
        if self.mmproj:
            options.mmproj = Path(self.mmproj)
        return options


def lasting_name(model: str | os.PathLike[str], revision: str | None = None) -> str:
    """A hub name with its revision, or a path that holds in any working folder."""
    name = os.fspath(model)
    if revision is None:
        return os.path.abspath(name) if os.path.exists(name) else name
    repository, colon, quant = name.removeprefix("https://").rstrip("/").partition(":")
    if os.path.exists(name) or "@" in repository:
        raise _core.Error(f"{name}: revision= needs a hub name that has no revision of its own")
    return f"{repository}@{revision}{colon}{quant}"


def resolve(name: str, *, checks_family: bool = True) -> Path:
    """The local path for a path or a hub name. A download shows a progress bar."""
    with ProgressBar(unit="B", unit_scale=True, delay=1, leave=False, disable=None) as bar:

        def show(file: str, done: int, total: int) -> None:
            bar.set_description(file, refresh=False)
            bar.total = total
            bar.update(done - bar.n)

        return _core.resolve_model(name, show, checks_family)
