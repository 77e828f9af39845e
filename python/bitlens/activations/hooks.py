"""Hook points, and the hooks that stay attached to a model between calls."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from bitlens import _core
from bitlens.activations import names
from bitlens.activations.inert_module import InertModule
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
    """Raises if anything was asked of a backward pass."""
    if is_wanted:
        raise NotImplementedError("backward hooks are not supported: bitlens has no gradients")


class Attachment:
    """One hook on one point."""

    def __init__(
        self,
        point: "HookPoint",
        function: HookFunction,
        is_permanent: bool = False,
        edits: bool = True,
    ) -> None:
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


class AttachedHooks:
    """A model's attached hooks, in the order in which they are called. Its points share them."""

    def __init__(self, engine: _core.Model, cfg: Config) -> None:
        self.hooks: list[Attachment] = []
        self.points: weakref.WeakValueDictionary[str, HookPoint] = weakref.WeakValueDictionary()
        self._engine = engine
        self._cfg = cfg

    def check_name(self, name: str, options: _core.HookOptions | None = None) -> None:
        """Raises unless the model has that point, and the flags allow it."""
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
        """The hooks attached here."""
        return [hook for hook in self._attached.hooks if hook.name == self.name]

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
    ) -> None:
        """See `Model.add_hook`."""
        refuse_backward(dir != "fwd")
        check_callable(hook, self.name)
        name = names.without_alias(self.name)
        self._attached.check_name(name)
        point = self._attached.points.get(name, self)  # The model's own outlives a caller's.
        self._attached.attach([Attachment(point, hook, is_permanent)], prepend)

    def remove_hooks(self, dir: str = "fwd", including_permanent: bool = False) -> None:
        """Detaches the hooks of this point."""
        if dir != "bwd":
            self._attached.detach(self.fwd_hooks, including_permanent)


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
        self._tower_points: dict[str, HookPoint] = {}  # Each is made when it is first named.

    @property
    def attached(self) -> list[Attachment]:
        """The hooks that outlast a call, in the order in which they are called."""
        return self._attached.hooks

    @attached.setter
    def attached(self, hooks: list[Attachment]) -> None:
        self._attached.hooks = hooks

    def find(self, name: str, options: _core.HookOptions | None = None) -> HookPoint:
        """The point of that name, if the flags allow it."""
        name = names.without_alias(name)
        self._attached.check_name(name, options)
        if name in self.points:
            return self.points[name]
        point = self._tower_points.setdefault(name, HookPoint(name, self))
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
        return [self.points[name] for name in active if wanted is None or wanted(name)]

    def bind(self, hooks: HookList, is_permanent: bool = False) -> list[Attachment]:
        """Pairs hooks with their points, without attaching them."""
        bound = []
        for selector, function in hooks:
            check_callable(function, selector)
            bound += [Attachment(point, function, is_permanent) for point in self.select(selector)]
        return bound

    def attach(self, hooks: list[Attachment], prepend: bool = False) -> None:
        """Makes hooks run in every later call."""
        self._attached.attach(hooks, prepend)

    def detach(self, hooks: Iterable[Attachment], including_permanent: bool = False) -> None:
        """Undoes `attach`."""
        self._attached.detach(hooks, including_permanent)

    def active(self) -> list[Attachment]:
        """The attached hooks, less those whose flag has been turned off since."""
        if not self.attached:
            return []
        allowed = set(self._engine.hook_names(self._cfg.hook_options()))
        if self._tower_points:
            allowed.update(_core.Vision(self._engine).hook_names(self._cfg.hook_options()))
        return [hook for hook in self.attached if hook.name in allowed]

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
        for point in (self.points | self._tower_points).values():
            point.ctx.clear()
