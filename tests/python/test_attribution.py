"""Attribution beside real patches that are small enough to be linear."""

import pytest
import torch

import bitlens
from cases import assert_close, load_case, random_tokens


def metric(logits, labels=7):
    return logits[:, -1].log_softmax(dim=-1)[torch.arange(len(logits)), labels]


def pair_of(model, size=3, seed=0):
    clean = random_tokens(model, size, 6, seed=seed)
    return clean, torch.cat([clean[:, :2], random_tokens(model, size, 4, seed=seed + 9)], dim=1)


@pytest.mark.parametrize(
    ("activation", "by"),
    [
        ("z", "head"),
        ("resid_pre", "position"),
        ("q_input", "position_and_head"),
        ("attn_scores", "layer"),
    ],
)
def test_attribution_is_the_slope_of_a_sweep(model, activation, by):
    clean, corrupted = pair_of(model)
    found = bitlens.attribute(model, [(clean, corrupted)], metric, activation, by, progress=False)
    model.set_use_split_qkv_input(True)
    ends = [model.run_with_cache(tokens)[1] for tokens in (clean, corrupted)]

    def sweep(share):
        cache = {
            name: torch.where(x == ends[0][name], x, x.lerp(ends[0][name], share))
            for name, x in ends[1].items()
        }
        return bitlens.sweep(
            model,
            corrupted,
            cache,
            lambda logits: metric(logits).mean(),
            activation,
            by,
            progress=False,
        )

    ahead, behind = sweep(0.01), sweep(-0.01)
    assert (found.axes, found.baseline) == (ahead.axes, pytest.approx(ahead.baseline, rel=1e-5))
    assert_close(
        found.values - found.baseline, (ahead.values - behind.values) / 0.02, tolerance=0.01
    )


def test_batches_count_by_their_size_and_may_have_labels(model):
    clean, corrupted = pair_of(model, 5)
    labels = torch.arange(5)
    parts = [(clean[part], corrupted[part], labels[part]) for part in (slice(4), slice(4, 5))]
    whole = bitlens.attribute_edges(model, [(clean, corrupted, labels)], metric, progress=False)
    found = bitlens.attribute_edges(model, iter(parts), metric, logits="last", progress=False)
    assert_close(found.scores, whole.scores)
    for batches, message in [
        ([], "no batches"),
        (["a", "b"], "each batch"),
        ([("a cat", "a cat sat")], "one length"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            bitlens.attribute(model, batches, metric, progress=False)
    with pytest.raises(ValueError, match="batch 0 is nan"):
        bitlens.attribute(model, parts[:1], lambda logits, _: logits * torch.nan, progress=False)
    padded = model.to_tokens(["a", "a cat sat"], padding_side="right")
    with pytest.raises(ValueError, match="would read padding"):
        bitlens.attribute(model, [(padded, padded)], metric, logits="last", progress=False)


@pytest.mark.parametrize(
    "case",
    [
        "models/llama-mlx-mixed-4-8",
        "models/gemma2-mlx-mixed",
        "families/gpt-neox",
        "families/cohere2",
        "families/granite-hybrid",
    ],
)
def test_an_edges_score_is_the_slope_of_corrupting_it(case):
    model = load_case(case)
    clean, corrupted = pair = pair_of(model)
    circuit = bitlens.attribute_edges(model, [pair], metric, steps=0, progress=False)
    graph = circuit.graph
    for edges, tokens in (circuit, clean), (circuit.top(0), corrupted):
        expected = float(metric(model(tokens)).mean())
        assert edges.evaluate(model, [pair], metric, progress=False) == pytest.approx(
            expected, rel=1e-4
        )

    model.cfg.use_split_qkv_input = model.cfg.use_attn_result = model.cfg.use_hook_mlp_in = True
    model.set_ungroup_grouped_query_attention(True)
    ends = [model.run_with_cache(tokens, names_filter=graph.writers)[1] for tokens in pair]

    def find(sites, place):
        return next(
            (name, place - s.places.start) for name, s in sites.items() if place < s.places.stop
        )

    def node(x, head):
        return x[:, :, head] if x.ndim == 4 else x

    for edge in circuit.edges()[:40:5]:
        writer, source = find(graph.writers, graph.sources.index(edge.source))
        reader, head = find(graph.readers, graph.destinations.index(edge.destination))
        step = 0.01 * node(ends[1][writer] - ends[0][writer], source)

        def shifted(step, reader=reader, head=head):
            def shift(x, hook):
                node(x, head).add_(step)

            return metric(model.run_with_hooks(clean, fwd_hooks=[(reader, shift)])).mean()

        slope = float(shifted(step) - shifted(-step)) / 0.02
        assert edge.score == pytest.approx(slope, rel=0.02, abs=2e-4), edge


def test_integrated_gradients_add_up_to_the_whole_effect(model):
    clean, corrupted = pair = pair_of(model)
    circuit = bitlens.attribute_edges(model, [pair], metric, steps=100, progress=False)
    whole = float((metric(model(corrupted)) - metric(model(clean))).mean())
    assert float(circuit.scores[0].sum()) == pytest.approx(whole, rel=0.1)


def test_pruning_leaves_only_paths_and_they_are_drawn(model, tmp_path):
    circuit = bitlens.attribute_edges(model, [pair_of(model)], metric, progress=False)
    path = [("input", "a0.h1<v>"), ("a0.h1", "m1"), ("m1", "logits")]
    loose = [("input", "m0"), ("m0", "a1.h0<q>"), ("a1.h2", "m1")]
    for source, destination in path + loose:
        circuit.scores[
            circuit.graph.sources.index(source), circuit.graph.destinations.index(destination)
        ] = -1e3
    assert {edge[:2] for edge in circuit.top(6, prune=False).edges()} == set(path + loose)
    assert {edge[:2] for edge in circuit.top(6).edges()} == set(path)
    labels = circuit.top(6).draw(tmp_path / "a.png").axes[0].texts
    assert [label.get_text() for label in labels] == ["input", "a0.h1", "m1", "logits"]


def test_a_residual_that_is_no_sum_is_refused():
    model = load_case("families/gemma4-gguf")
    with pytest.raises(bitlens.Error, match="no graph of edges"):
        bitlens.attribute_edges(model, [pair_of(model)], metric, progress=False)
