"""The base of the objects that TransformerLens expects to be torch modules."""

from typing import Any, NoReturn

import torch


class InertModule(torch.nn.Module):
    """Has no parameters, and is never called by a forward pass, so torch's hooks are refused."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.training = False
        self.name = name

    def forward(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Raises, unless a subclass can run alone."""
        raise NotImplementedError(
            f"{self.name} cannot run alone; use start_at_layer and stop_at_layer"
        )

    def register_forward_hook(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises."""
        raise NotImplementedError("torch's module hooks are not supported; use add_hook")

    register_forward_pre_hook = register_forward_hook
    register_backward_hook = register_forward_hook
    register_full_backward_hook = register_forward_hook
    register_full_backward_pre_hook = register_forward_hook
