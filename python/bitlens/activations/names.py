"""The spellings of hook names: TransformerLens's short forms, and its Bridge's aliases."""

import re

TOWER = "vision."  # Starts the names of a vision tower's activations.
IN_ATTENTION = {"q", "k", "v", "z", "rot_q", "rot_k", "result", "pattern", "attn_scores"}
IN_MLP = {"pre", "pre_linear", "post", "router_logits", "expert_weights", "expert_indices"}
SYNONYMS = {
    "attn": "pattern",
    "attn_logits": "attn_scores",
    "query": "q",
    "key": "k",
    "value": "v",
    "mlp_pre": "pre",
    "mlp_post": "post",
}

# Within a block.
BRIDGE_NAMES = {
    "hook_in": "hook_resid_pre",
    "hook_out": "hook_resid_post",
    "attn.hook_attn_in": "hook_attn_in",
    "attn.hook_q_input": "hook_q_input",
    "attn.hook_k_input": "hook_k_input",
    "attn.hook_v_input": "hook_v_input",
    "attn.q.hook_out": "attn.hook_q",
    "attn.k.hook_out": "attn.hook_k",
    "attn.v.hook_out": "attn.hook_v",
    "attn.o.hook_in": "attn.hook_z",
    "mlp.out.hook_in": "mlp.hook_post",
}
OUTER_BRIDGE_NAMES = {
    "embed.hook_out": "hook_embed",
    "pos_embed.hook_out": "hook_pos_embed",
    "hook_unembed": "unembed.hook_out",
}


def full_name(name: str, layer: int | None = None, part: str | None = None) -> str:
    """Expands ("z", 3), "z3" or ("scale", 3, "ln1") into a name such as "blocks.3.attn.hook_z"."""
    if name.startswith(TOWER):
        return TOWER + full_name(name.removeprefix(TOWER), layer, part)
    if layer is None and ("." in name or name.startswith("hook_")):
        return name
    if layer is None and (packed := re.fullmatch(r"([a-z_]+)(\d+)(.*)", name)):
        name, layer, part = packed[1], int(packed[2]), packed[3]
    if "hook_" in name:
        return f"blocks.{layer}.{name}"
    name = SYNONYMS.get(name, name)
    if name in IN_ATTENTION:
        part = "attn"
    elif name in IN_MLP:
        part = "mlp"
    elif layer is None and name in ("scale", "normalized"):
        part = "ln_final"
    block = None if layer is None else f"blocks.{layer}"
    return ".".join(word for word in (block, part, f"hook_{name}") if word)


def without_alias(name: str) -> str:
    """HookedTransformer's name for one of the Bridge's. Any other comes back as it is."""
    if inner := re.fullmatch(r"(blocks\.\d+\.)(.*)", name):
        return inner[1] + BRIDGE_NAMES.get(inner[2], inner[2])
    return OUTER_BRIDGE_NAMES.get(name, name)


def layer_of(name: str) -> int | None:
    """The layer in a name, if it has one."""
    name = name.removeprefix(TOWER)
    return int(name.split(".")[1]) if name.startswith("blocks.") else None


def position_axis(name: str) -> int | None:
    """Where an activation has its positions. None: it has no axes for batch and position."""
    if name.endswith(("hook_pattern", "hook_attn_scores")):
        return 2
    return None if re.search(r"expert|router|\.[qk]_norm\.", name) else 1
