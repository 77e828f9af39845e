"""Routing and experts. The choice has no gradient, and the chosen experts' weights have."""

from collections.abc import Callable

import torch
from torch import Tensor

from bitlens import _core
from bitlens.gradients.elements import activate
from bitlens.gradients.products import Linear

# From an activation and the number of its expert to what the hooks leave.
ExpertHook = Callable[[Tensor, int], Tensor]


def score_experts(logits: Tensor, is_softmax: int) -> Tensor:
    """The logits after gating."""
    return logits.softmax(dim=-1) if is_softmax else logits.sigmoid()


def rank(merits: Tensor) -> Tensor:
    """The places of the highest merits first. Of equal ones, the earlier comes first."""
    return merits.argsort(dim=-1, descending=True, stable=True)


def choose_experts(
    logits: Tensor,
    scores: Tensor,
    bias: Tensor | None,
    active: int,
    groups: int,
    active_groups: int,
) -> Tensor:
    """The numbers of each token's experts, the best first. Logits break ties."""
    merits = scores.detach() if bias is None else scores.detach() + bias
    if groups > 1:
        by_group = merits.unflatten(-1, (groups, -1))
        best_two = by_group.topk(min(2, by_group.shape[-1])).values.sum(dim=-1)
        is_out = rank(best_two).argsort(dim=-1) >= active_groups
        merits = by_group.masked_fill(is_out[..., None], -torch.inf).flatten(-2)
    by_logit = rank(logits.detach())
    return by_logit.gather(-1, rank(merits.gather(-1, by_logit))[..., :active])


def weigh_experts(
    scores: Tensor,
    chosen: Tensor,
    scales: Tensor | None,
    renormalizes: int,
    epsilon: float,
    factor: float,
) -> Tensor:
    """The weights of the chosen experts."""
    weights = scores.gather(-1, chosen)
    if renormalizes:
        weights = weights / (weights.sum(dim=-1, keepdim=True) + epsilon)
    return weights * factor if scales is None else weights * factor * scales.flatten()[chosen]


def unhooked(x: Tensor, expert: int) -> Tensor:
    """Stands for no hook."""
    return x


def mix_experts(
    x: Tensor,
    chosen: Tensor,
    weights: Tensor,
    gates: list[Linear],
    ups: list[Linear],
    downs: list[Linear],
    function: str,
    gate_hook: ExpertHook = unhooked,
    up_hook: ExpertHook = unhooked,
    hidden_hook: ExpertHook = unhooked,
) -> Tensor:
    """The weighted sum of the chosen experts' outputs. An expert's rows go by rank, then token."""
    if (wrong := chosen[~torch.isin(chosen, torch.arange(len(ups)))]).numel():
        raise _core.Error(f"expected the number of one of {len(ups)} experts, found {wrong[0]}")
    tokens = x.shape[0] * x.shape[1]
    choices = chosen.flatten(0, 1).T.flatten().long()
    order = choices.argsort(stable=True)
    inputs = x.flatten(0, 1)[order % tokens].split(choices.bincount(minlength=len(ups)).tolist())
    is_hooked = {gate_hook, up_hook, hidden_hook} != {unhooked}
    outputs = []
    for expert, rows in enumerate(inputs):
        if not len(rows) and not is_hooked:
            continue
        if gates:
            gate = gate_hook(gates[expert](rows), expert)
            hidden = activate(gate, up_hook(ups[expert](rows), expert), function)
        else:
            hidden = activate(up_hook(ups[expert](rows), expert), None, function)
        outputs.append(downs[expert](hidden_hook(hidden, expert)))
    by_rank: Tensor = torch.cat(outputs)[order.argsort()].unflatten(0, (-1, *x.shape[:2]))
    return (by_rank * weights.permute(2, 0, 1)[..., None]).sum(dim=0)
