"""The spellings of hook names: TransformerLens's short forms, and its Bridge's aliases."""

import re
from collections.abc import Container

TOWER = "vision."  # Starts the names of a vision tower's activations.
SAE = ".hook_sae_"  # Follows the name of an activation in those of the SAE that replaces it.
BEHIND_FLAGS = ("q_input", "k_input", "v_input", "hook_attn_in", "hook_result", "hook_mlp_in")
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
    "mlp.gate.hook_out": "mlp.hook_pre",
    "attn.hook_in": "ln1.hook_out",
    "mlp.hook_in": "ln2.hook_out",
    "ln2.hook_in": "hook_resid_mid",
    "ln1_post.hook_out": "hook_attn_out",
    "ln2_post.hook_out": "hook_mlp_out",
}
# These name a branch's output, unless the layer has the norm after them.
BRANCH_OUTPUTS = {
    "attn.hook_out": ("hook_attn_out", "ln1_post"),
    "attn.o.hook_out": ("hook_attn_out", "ln1_post"),
    "mlp.hook_out": ("hook_mlp_out", "ln2_post"),
    "mlp.out.hook_out": ("hook_mlp_out", "ln2_post"),
}
OUTER_BRIDGE_NAMES = {
    "embed.hook_out": "hook_embed",
    "pos_embed.hook_out": "hook_pos_embed",
    "ln_final.hook_out": "unembed.hook_in",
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


def without_alias(name: str, known: Container[str] = ()) -> str:
    """HookedTransformer's name for one of the Bridge's. Any other comes back as it is.

    `known` has a model's names, on which some of the Bridge's depend.
    """
    if not (inner := re.fullmatch(r"(blocks\.\d+\.)(.*)", name)):
        return OUTER_BRIDGE_NAMES.get(name, name)
    block, own = inner.groups()
    if own == "mlp.in.hook_out":
        gated = f"{block}mlp.hook_pre_linear"
        return gated if gated in known else f"{block}mlp.hook_pre"
    if own in BRANCH_OUTPUTS:
        output, norm = BRANCH_OUTPUTS[own]
        return name if f"{block}{norm}.hook_scale" in known else block + output
    return block + BRIDGE_NAMES.get(own, own)


def without_sae(name: str) -> str:
    """The model's activation that an SAE's belongs to. Any other comes back as it is."""
    return name.partition(SAE)[0]


def layer_of(name: str) -> int | None:
    """The layer in a name, if it has one."""
    name = name.removeprefix(TOWER)
    return int(name.split(".")[1]) if name.startswith("blocks.") else None


def position_axis(name: str) -> int | None:
    """Where an activation has its positions. None: it has no axes for batch and position."""
    if name.endswith(("hook_pattern", "hook_attn_scores")):
        return 2
    return None if re.search(r"expert|router|\.[qk]_norm\.", name) else 1
