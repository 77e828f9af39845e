"""The tensors and settings, as GGUF spells them, of the models that are timed."""

from dataclasses import dataclass, replace
from typing import Self

import gguf

Sizes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Shape:
    """A model like Llama: attention and an MLP in each layer, and a tied head."""

    architecture: str
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_width: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 0

    def narrowed(self) -> Self:
        """The same depth and grouping of heads, at the least width that K-quants take."""
        heads = self.heads // self.kv_heads
        narrow = replace(self, width=256, mlp_width=256, heads=heads, kv_heads=1, vocabulary=512)
        return replace(narrow, experts=min(self.experts, 10))

    def attention(self) -> Sizes:
        """A layer's attention."""
        queries, keys = self.heads * self.head_width, self.kv_heads * self.head_width
        return {
            "attn_q.weight": (queries, self.width),
            "attn_k.weight": (keys, self.width),
            "attn_v.weight": (keys, self.width),
            "attn_output.weight": (self.width, queries),
        }

    def mlp(self) -> Sizes:
        """A layer's MLP, or its experts and their router."""
        up, down = (self.mlp_width, self.width), (self.width, self.mlp_width)
        planes = {"gate": up, "up": up, "down": down}
        if not self.experts:
            return {f"ffn_{name}.weight": size for name, size in planes.items()}
        router: Sizes = {"ffn_gate_inp.weight": (self.experts, self.width)}
        return router | {
            f"ffn_{name}_exps.weight": (self.experts, *size) for name, size in planes.items()
        }

    def layer(self, index: int) -> Sizes:
        """The tensors of one layer."""
        return norms(self.width, "attn", "ffn") | self.attention() | self.mlp()

    def tensors(self) -> Sizes:
        """Every tensor's shape by name."""
        sizes = norms(self.width, "output") | {"token_embd.weight": (self.vocabulary, self.width)}
        for index in range(self.layers):
            sizes |= {f"blk.{index}.{name}": size for name, size in self.layer(index).items()}
        return sizes

    def add_settings(self, out: gguf.GGUFWriter) -> None:
        """Adds the keys that describe the model."""
        out.add_context_length(8192)
        out.add_block_count(self.layers)
        out.add_embedding_length(self.width)
        out.add_feed_forward_length(self.mlp_width)
        out.add_head_count(self.heads)
        out.add_head_count_kv(self.kv_heads)
        out.add_key_length(self.head_width)
        out.add_value_length(self.head_width)
        out.add_rope_freq_base(500000.0)
        out.add_layer_norm_rms_eps(1e-5)
        if self.experts:
            out.add_expert_count(self.experts)
            out.add_expert_used_count(self.experts_used)
            out.add_expert_feed_forward_length(self.mlp_width)


def norms(width: int, *names: str) -> Sizes:
    """Norms of one width."""
    return {f"{name}_norm.weight": (width,) for name in names}


class Qwen3(Shape):
    """Adds norms of queries and keys."""

    def attention(self) -> Sizes:
        return super().attention() | norms(self.head_width, "attn_q", "attn_k")


class Qwen35(Qwen3):
    """Three layers of Gated DeltaNet to each one of gated attention."""

    PERIOD, DELTA_HEADS, DELTA_HEAD_WIDTH, TAPS = 4, 16, 128, 4

    def attention(self) -> Sizes:
        queries_and_gates = 2 * self.heads * self.head_width
        return super().attention() | {"attn_q.weight": (queries_and_gates, self.width)}

    def delta_net(self) -> Sizes:
        """A layer's recurrence."""
        inner = self.DELTA_HEADS * self.DELTA_HEAD_WIDTH
        return norms(self.DELTA_HEAD_WIDTH, "ssm") | {
            "attn_qkv.weight": (3 * inner, self.width),
            "attn_gate.weight": (inner, self.width),
            "ssm_alpha.weight": (self.DELTA_HEADS, self.width),
            "ssm_beta.weight": (self.DELTA_HEADS, self.width),
            "ssm_conv1d.weight": (3 * inner, self.TAPS),
            "ssm_a": (self.DELTA_HEADS,),
            "ssm_dt.bias": (self.DELTA_HEADS,),
            "ssm_out.weight": (self.width, inner),
        }

    def layer(self, index: int) -> Sizes:
        mixer = self.delta_net() if (index + 1) % self.PERIOD else self.attention()
        return norms(self.width, "attn", "post_attention") | mixer | self.mlp()

    def add_settings(self, out: gguf.GGUFWriter) -> None:
        super().add_settings(out)
        out.add_full_attention_interval(self.PERIOD)
        out.add_rope_dimension_count(self.head_width // 4)
        out.add_rope_dimension_sections([11, 11, 10, 0])
        out.add_ssm_conv_kernel(self.TAPS)
        out.add_ssm_state_size(self.DELTA_HEAD_WIDTH)
        out.add_ssm_group_count(self.DELTA_HEADS)
        out.add_ssm_time_step_rank(self.DELTA_HEADS)
        out.add_ssm_inner_size(self.DELTA_HEADS * self.DELTA_HEAD_WIDTH)


class GptOss(Shape):
    """Sinks, a bias on every product, a window in every other layer, and a head of its own."""

    def layer(self, index: int) -> Sizes:
        weights = self.attention() | self.mlp()
        biases = {name.replace(".weight", ".bias"): size[:-1] for name, size in weights.items()}
        sinks = {"attn_sinks.weight": (self.heads,)}
        return norms(self.width, "attn", "post_attention") | weights | biases | sinks

    def tensors(self) -> Sizes:
        return super().tensors() | {"output.weight": (self.vocabulary, self.width)}

    def add_settings(self, out: gguf.GGUFWriter) -> None:
        super().add_settings(out)
        out.add_sliding_window(128)
        out.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        out.add_rope_scaling_factor(32.0)
        out.add_rope_scaling_orig_ctx_len(4096)


LLAMA = Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256)
# The other shapes, by the start of a model's name.
PREFIXES = {
    "moe-": Qwen3("qwen3moe", 8, 2048, 768, 32, 4, 128, 151936, experts=128, experts_used=8),
    "qwen35-": Qwen35("qwen35", 24, 2048, 6144, 8, 2, 256, 248320),
    "gpt-oss-": GptOss("gpt-oss", 8, 2880, 2880, 64, 8, 64, 201088, experts=32, experts_used=4),
}
