"""The methods of SAELens's HookedSAETransformer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from bitlens.activations import names
from bitlens.activations.hooks import Attachment, HookRegistry
from bitlens.activations.saes import Splice


class ModelSaes:
    """An SAE is a hook that `reset_hooks` leaves. Its activations are named after its point's."""

    registry: HookRegistry

    @property
    def acts_to_saes(self) -> dict[str, Any]:
        """The attached SAEs, by the names of the activations that they replace."""
        return {name: splice.sae for name, splice in self._splices().items()}

    def add_sae(self, sae: Any, use_error_term: bool | None = None) -> None:
        """Replaces the SAE's activation by its reconstruction, plus the error if that is asked."""
        described = getattr(sae.cfg, "metadata", sae.cfg)
        if getattr(described, "hook_name_out", None) not in (None, described.hook_name):
            raise NotImplementedError("add_sae takes no transcoder; apply it with two hooks")
        adds_error = (
            getattr(sae, "use_error_term", False) if use_error_term is None else use_error_term
        )
        self._attach_splice(described.hook_name, Splice(sae, bool(adds_error)))

    def reset_saes(self, act_names: str | Sequence[str] | None = None) -> None:
        """Removes the SAEs of some activations, or all, with the hooks within them."""
        given = [act_names] if isinstance(act_names, str) else act_names
        leaving = (
            list(self._splices()) if given is None else [self.registry.find(n).name for n in given]
        )
        self.registry.attached = [
            hook
            for hook in self.registry.attached
            if names.without_sae(hook.name) not in leaving
            or not (isinstance(hook.function, Splice) or names.SAE in hook.name)
        ]
        for name in leaving:
            self.registry.sae_points.pop(name, None)

    @contextmanager
    def saes(
        self, saes: Any = (), reset_saes_end: bool = True, use_error_term: bool | None = None
    ) -> Iterator[Self]:
        """Attaches one SAE or a list of them for the length of a `with` block."""
        before = self._splices()
        try:
            for sae in saes if isinstance(saes, list | tuple) else [saes]:
                self.add_sae(sae, use_error_term)
            yield self
        finally:
            if reset_saes_end:
                now = self._splices()
                self.reset_saes([name for name in now if name not in before])
                for name, splice in before.items():
                    if now.get(name) is not splice:
                        self._attach_splice(name, splice)

    def run_with_saes(self, *args: Any, **kwargs: Any) -> Any:
        """`forward`, which also takes the arguments of `saes`."""
        return self._with_saes("forward", *args, **kwargs)

    def run_with_cache_with_saes(self, *args: Any, **kwargs: Any) -> Any:
        """`run_with_cache`, which also takes the arguments of `saes`."""
        return self._with_saes("run_with_cache", *args, **kwargs)

    def run_with_hooks_with_saes(self, *args: Any, **kwargs: Any) -> Any:
        """`run_with_hooks`, which also takes the arguments of `saes`."""
        return self._with_saes("run_with_hooks", *args, **kwargs)

    def _with_saes(
        self,
        method: str,
        *args: Any,
        saes: Any = (),
        reset_saes_end: bool = True,
        use_error_term: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        with self.saes(saes, reset_saes_end, use_error_term):
            return getattr(self, method)(*args, **kwargs)

    def _splices(self) -> dict[str, Splice]:
        return {
            h.name: h.function for h in self.registry.attached if isinstance(h.function, Splice)
        }

    def _attach_splice(self, name: str, splice: Splice) -> None:
        point = self.registry.find(name)
        self.reset_saes(point.name)
        self.registry.attach([Attachment(point, splice, is_permanent=True)], prepend=True)
        self.registry.sae_points[point.name] = [f"{point.name}.{own}" for own in splice.point_names]
