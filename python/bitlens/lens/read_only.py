"""Decoded weights that refuse edits, which could never reach the packed ones."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

Owner = TypeVar("Owner")

IN_PLACE_OPERATORS = {
    f"__i{name}__" for name in "add sub mul div truediv floordiv mod pow and or xor matmul".split()
}
# What a weight can answer without being decoded.
METADATA = set(
    """shape size dim ndim numel nelement dtype device layout element_size requires_grad
    requires_grad_ grad grad_fn is_leaf retains_grad is_sparse is_cuda is_cpu is_complex
    is_floating_point __len__""".split()
)


def refuse_edit(what: str) -> NoReturn:
    """Raises, and says what to do instead."""
    raise RuntimeError(
        f"{what} cannot be changed or trained, as the model runs from its packed weights. Edit the "
        "activation with add_hook (to silence a head, zero its part of attn.hook_z), add an "
        "adapter with add_lora, or take a .clone() of a weight for your own use. For the gradients "
        "of activations, call model.requires_grad_()"
    )


def is_edit(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether a call writes to a `ReadOnly`, or asks for its gradient."""
    name = getattr(function, "__name__", "")
    if name in ("requires_grad_", "__set__"):
        value = args[1] if len(args) > 1 else kwargs.get("requires_grad", True)
        return isinstance(args[0], ReadOnly) and value is not False and value is not None
    written = [kwargs.get("out")]
    is_method = name.endswith("_") and not name.endswith("__")
    if is_method or name in IN_PLACE_OPERATORS or name == "__setitem__" or kwargs.get("inplace"):
        written.append(args[0] if args else next(iter(kwargs.values())))
    return any(isinstance(tensor, ReadOnly) for tensor in tree_leaves(written))


class ReadOnly(Tensor):
    """Its views are read-only too. Whatever is computed from it is an ordinary tensor."""

    @classmethod
    def __torch_function__(
        cls,
        function: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if is_edit(function, args, kwargs):
            refuse_edit("a stored weight")
        name = getattr(function, "__name__", "")
        if (function.__self__.__name__ if name in ("__get__", "__set__") else name) not in METADATA:
            args, kwargs = tree_map(
                lambda x: x.decode() if isinstance(x, Undecoded) else x, (args, kwargs)
            )
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs)
            sources = [x for x in tree_leaves((args, kwargs)) if isinstance(x, ReadOnly)]
            memory = {source.untyped_storage().data_ptr() for source in sources}

            def protect(x: Any) -> Any:
                if isinstance(x, np.ndarray):
                    x.flags.writeable = False
                is_view = type(x) is Tensor and x.layout == torch.strided
                is_view = is_view and x.untyped_storage().data_ptr() in memory
                return x.as_subclass(ReadOnly) if is_view else x

            return tuple(map(protect, result)) if type(result) is tuple else protect(result)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.clone().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.clone()

    def __format__(self, spec: str) -> str:
        return format(self.clone(), spec)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return repr(self.clone())


class Undecoded(ReadOnly):
    """A weight that takes no memory, and is decoded for each use of its values."""

    decode: Callable[[], Tensor]

    @staticmethod
    def of(shape: Sequence[int], decode: Callable[[], Tensor]) -> "Undecoded":
        """`decode` gives its values, in any shape."""
        weight = torch.zeros(()).expand(*shape).as_subclass(Undecoded)
        weight.decode = lambda: decode().view(*shape).as_subclass(ReadOnly)
        return weight


def read_only_getter(decode: Callable[[Owner], Tensor]) -> property:
    """A property whose tensor is `ReadOnly`, and which refuses assignment."""

    @wraps(decode)
    def get(owner: Owner) -> Tensor:
        return decode(owner).as_subclass(ReadOnly)

    return property(get, lambda owner, value: refuse_edit(decode.__name__))


if TYPE_CHECKING:
    weight_property = property  # Type checkers follow no other decorator of its kind.
else:
    weight_property = read_only_getter


class FixedList(list[Any]):
    """A model's layers."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            "a model's blocks cannot be changed; use start_at_layer and stop_at_layer, or skip a "
            "layer with hooks that zero its hook_attn_out and hook_mlp_out"
        )

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = extend = insert = pop = remove = clear = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
