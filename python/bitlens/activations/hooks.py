"""Hook points, and the hooks that stay attached to a model between calls."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from bitlens import _core
from bitlens.activations import names
from bitlens.activations.inert_module import InertModule
from bitlens.lens.read_only import ReadOnly
from bitlens.loading.config import Config

# Called as `hook(activation, hook=point)`. It may edit in place, or return a replacement.
HookFunction = Callable[..., Tensor | None]
Selector = str | Callable[[str], bool]
NamesFilter = Selector | Iterable[str] | None
HookList = Iterable[tuple[Selector, HookFunction]]


class UnknownHookError(_core.Error, KeyError):
    """The model has no such activation, or has it only with a flag that is off."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote it.


def refuse_backward(is_wanted: object) -> None:
    """Raises if anything was asked of a backward pass, for what has none."""
    if is_wanted:
        raise NotImplementedError("backward hooks are not supported here")


class Attachment:
    """One hook on one point."""

    def __init__(
        self,
        point: "HookPoint",
        function: HookFunction,
        is_permanent: bool = False,
        edits: bool = True,
        direction: str = "fwd",
        level: int | None = None,
    ) -> None:
        if direction not in ("fwd", "bwd"):
            raise ValueError(f'expected a direction of "fwd" or "bwd", found {direction!r}')
        self.direction = direction
        self.level = level
        self.name = point.name
        self.function = function
        self.is_permanent = is_permanent
        self.edits = edits
        # A point owns the attached hooks, and a cycle would keep the engine past `del model`.
        self._point = weakref.ref(point)

    @property
    def point(self) -> "HookPoint":
        """The point, which lives as long as its model."""
        if (point := self._point()) is None:
            raise _core.Error(f"the model of the hook on {self.name} has been freed")
        return point


def apply_hooks(hooks: Sequence[Attachment], values: Tensor) -> Tensor:
    """Runs the hooks of one point in turn, and returns what they leave."""
    point, shape = hooks[0].point, values.shape
    for hook in hooks:
        result: object = hook.function(values, hook=point)
        if hook.direction == "bwd" and isinstance(result, tuple) and len(result) == 1:
            (result,) = result  # As torch's module hooks return a gradient.
        if result is None:
            result = values
        if not isinstance(result, Tensor):
            kind = type(result).__name__
            raise TypeError(f"a hook on {point.name} returned {kind}; expected a tensor or None")
        if result.shape != shape:
            raise ValueError(
                f"a hook on {point.name} returned the shape {list(result.shape)}; "
                f"expected {list(shape)}"
            )
        values = result.clone() if isinstance(result, ReadOnly) else result
    return values


def among(hooks: list[Attachment], direction: str, level: int | None = None) -> list[Attachment]:
    """Those of a direction, or of "both", and of a level if one is given."""
    if direction not in ("fwd", "bwd", "both"):
        raise ValueError(f'expected a direction of "fwd", "bwd" or "both", found {direction!r}')
    return [h for h in hooks if direction in (h.direction, "both") and level in (h.level, None)]


class AttachedHooks:
    """A model's attached hooks, in the order in which they are called. Its points share them."""

    def __init__(self, engine: _core.Model, cfg: Config) -> None:
        self.hooks: list[Attachment] = []
        self.points: weakref.WeakValueDictionary[str, HookPoint] = weakref.WeakValueDictionary()
        # Each SAE's own points, by the name of the activation that it replaces.
        self.sae_points: dict[str, list[str]] = {}
        self._engine = engine
        self._cfg = cfg

    def check_name(self, name: str, options: _core.HookOptions | None = None) -> None:
        """Raises unless the model has that point, and the flags allow it."""
        if names.SAE in name:
            if name not in self.sae_points.get(names.without_sae(name), []):
                raise UnknownHookError(f"no attached SAE has an activation named {name}")
            name = names.without_sae(name)
        try:
            self._engine.check_hook_name(name, options or self._cfg.hook_options())
        except _core.Error as error:
            raise UnknownHookError(str(error)) from None

    def attach(self, hooks: list[Attachment], prepend: bool = False) -> None:
        """Makes hooks run in every later call."""
        self.hooks = hooks + self.hooks if prepend else self.hooks + hooks

    def detach(self, hooks: Iterable[Attachment], including_permanent: bool = False) -> None:
        """Undoes `attach`."""
        leaving = {hook for hook in hooks if including_permanent or not hook.is_permanent}
        self.hooks = [hook for hook in self.hooks if hook not in leaving]


def check_callable(function: object, selector: Selector) -> None:
    """Raises unless `function` can be a hook."""
    if not callable(function):
        raise TypeError(f"expected a function to hook {selector}, found {function!r}")


class HookPoint(InertModule):
    """One activation of a model. `ctx` is for hooks to keep things in."""

    def __init__(self, name: str, registry: "HookRegistry") -> None:
        super().__init__(name)
        self.ctx: dict[str, Any] = {}
        self._attached = registry._attached  # The registry itself would make a cycle.

    def __repr__(self) -> str:
        return f"HookPoint(name={self.name!r})"

    @property
    def fwd_hooks(self) -> list[Attachment]:
        """The forward hooks attached here."""
        return [hook for hook in among(self._attached.hooks, "fwd") if hook.name == self.name]

    @property
    def bwd_hooks(self) -> list[Attachment]:
        """The backward hooks attached here."""
        return [hook for hook in among(self._attached.hooks, "bwd") if hook.name == self.name]

    def layer(self) -> int:
        """The layer that the activation is in."""
        layer = names.layer_of(self.name)
        if layer is None:
            raise ValueError(f"{self.name} is in no layer")
        return layer

    def add_hook(
        self,
        hook: HookFunction,
        dir: str = "fwd",
        is_permanent: bool = False,
        prepend: bool = False,
        level: int | None = None,
    ) -> None:
        """See `Model.add_hook`."""
        check_callable(hook, self.name)
        name = names.without_alias(self.name, self._attached.points)
        self._attached.check_name(name)
        point = self._attached.points.get(name, self)  # The model's own outlives a caller's.
        self._attached.attach([Attachment(point, hook, is_permanent, True, dir, level)], prepend)

    def remove_hooks(
        self, dir: str = "fwd", including_permanent: bool = False, level: int | None = None
    ) -> None:
        """Detaches the hooks of this point."""
        own = among(self.fwd_hooks + self.bwd_hooks, dir, level)
        self._attached.detach(own, including_permanent)


class HookRegistry:
    """A model's hook points, and the hooks that are attached to them."""

    def __init__(self, engine: _core.Model, cfg: Config) -> None:
        self._attached = AttachedHooks(engine, cfg)
        self._engine = engine
        self._cfg = cfg
        every = _core.HookOptions()
        every.split_qkv_input = every.attn_in = every.attn_result = every.mlp_in = True
        self.points = {name: HookPoint(name, self) for name in engine.hook_names(every)}
        self._attached.points.update(self.points)
        self.sae_points = self._attached.sae_points
        # A tower's, an SAE's, and those that only a name reaches. Each is made when first named.
        self._other_points: dict[str, HookPoint] = {}

    @property
    def attached(self) -> list[Attachment]:
        """The hooks that outlast a call, in the order in which they are called."""
        return self._attached.hooks

    @attached.setter
    def attached(self, hooks: list[Attachment]) -> None:
        self._attached.hooks = hooks

    def find(self, name: str, options: _core.HookOptions | None = None) -> HookPoint:
        """The point of that name, if the flags allow it."""
        name = names.without_alias(name, self.points)
        self._attached.check_name(name, options)
        if name in self.points:
            return self.points[name]
        point = self._other_points.setdefault(name, HookPoint(name, self))
        self._attached.points[name] = point
        return point

    def select(self, wanted: NamesFilter) -> list[HookPoint]:
        """The points that a name, some names or a predicate picks. None picks all.

        A tower's points are picked only by name, as they have other axes and can be very large.
        """
        if isinstance(wanted, str):
            return [self.find(wanted)]
        if wanted is not None and not callable(wanted):
            return [self.find(name) for name in dict.fromkeys(wanted)]
        active = self._engine.hook_names(self._cfg.hook_options())
        found = [self.points[name] for name in active if wanted is None or wanted(name)]
        inner = [name for own in self.sae_points.values() for name in own]
        return found + [self.find(name) for name in inner if wanted is None or wanted(name)]

    def bind(
        self,
        hooks: HookList,
        is_permanent: bool = False,
        direction: str = "fwd",
        level: int | None = None,
    ) -> list[Attachment]:
        """Pairs hooks with their points, without attaching them."""
        bound = []
        for selector, function in hooks:
            check_callable(function, selector)
            bound += [
                Attachment(point, function, is_permanent, True, direction, level)
                for point in self.select(selector)
            ]
        return bound

    def attach(self, hooks: list[Attachment], prepend: bool = False) -> None:
        """Makes hooks run in every later call."""
        self._attached.attach(hooks, prepend)

    def detach(self, hooks: Iterable[Attachment], including_permanent: bool = False) -> None:
        """Undoes `attach`."""
        self._attached.detach(hooks, including_permanent)

    def active(self, direction: str = "fwd") -> list[Attachment]:
        """The attached hooks, less those whose flag has been turned off or SAE removed since."""
        return [hook for hook in among(self.attached, direction) if self._exists(hook.name)]

    def _exists(self, name: str) -> bool:
        if not name.endswith(names.BEHIND_FLAGS) and names.SAE not in name:
            return True
        try:
            self._attached.check_name(name)
        except UnknownHookError:
            return False
        return True

    @contextmanager
    def ending(self, hooks: list[Attachment], keep: bool, clear_contexts: bool) -> Iterator[None]:
        """Afterwards, attaches the hooks of a call if they are to be kept, and clears contexts."""
        try:
            yield
        finally:
            if keep:
                self.attach(hooks)
            elif clear_contexts:
                self.clear_contexts()

    def clear_contexts(self) -> None:
        """Empties every point's `ctx`."""
        for point in (self.points | self._other_points).values():
            point.ctx.clear()
