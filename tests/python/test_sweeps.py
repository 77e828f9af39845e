import itertools

import pytest
import torch

import bitlens
from bitlens.activations.names import full_name
from cases import KINDS, load_case, random_tokens


def metric(logits):
    return logits[:, -1, 3].mean() + logits[:, 2, 5].mean()


def inputs_for(model):
    """The two share a beginning, which a sweep need not run."""
    clean = random_tokens(model, 2, 6)
    corrupted = clean.clone()
    corrupted[0, 2], corrupted[1, 3] = 1, 2
    mask = torch.ones_like(clean)
    mask[1, 0] = 0
    return clean, corrupted, mask


def one_by_one(model, corrupted, cache, mask, activation, result):
    """Every patch of a sweep as a whole pass."""
    expected = torch.full_like(result.values, torch.nan)
    for index in itertools.product(*map(range, expected.shape)):
        place = dict(zip(result.axes, index, strict=True))
        name = full_name(activation, place["layer"])
        part = [place.get("position", slice(None)), place.get("head", slice(None))]
        part = (slice(None), *(reversed(part) if activation == "pattern" else part))

        def patch(values, hook, part=part):
            values[part] = cache[hook.name][part]

        if name in cache.keys():  # noqa: SIM118
            try:
                logits = model.run_with_hooks(
                    corrupted, attention_mask=mask, fwd_hooks=[(name, patch)]
                )
            except IndexError:  # Gemma 4's layers differ in their heads.
                continue
            expected[index] = metric(logits)
    return expected


@pytest.mark.parametrize("case", KINDS)
def test_a_sweep_gives_the_bits_of_whole_passes(case):
    model = load_case(case, math="fast")
    clean, corrupted, mask = inputs_for(model)
    sweeps = [
        ("resid_pre", "position"),
        ("mlp_out", "layer"),
        ("z", "head"),
        ("pattern", "position_and_head"),
        ("q_input", "head"),
        ("v_input", "position_and_head"),
        ("result", "head"),
        ("mlp_in", "position"),
    ]
    if "blocks.0.attn.hook_kv_latent" in model.hook_dict:  # Its heads have no inputs of their own.
        sweeps = [each for each in sweeps if not each[0].endswith("_input")]
    options = {"attention_mask": mask, "progress": False}
    results = [bitlens.sweep(model, corrupted, clean, metric, *each, **options) for each in sweeps]

    model.cfg.use_split_qkv_input = model.cfg.use_attn_result = model.cfg.use_hook_mlp_in = True
    _, cache = model.run_with_cache(clean, attention_mask=mask)
    for (activation, _), result in zip(sweeps, results, strict=True):
        expected = one_by_one(model, corrupted, cache, mask, activation, result)
        torch.testing.assert_close(result.values, expected, rtol=0, atol=0, equal_nan=True)
        assert ((expected - result.baseline).abs() > 0).any()  # NaN marks a patch that cannot be.


def test_attached_hooks_see_whole_passes(model):
    clean, corrupted, mask = inputs_for(model)

    def damp_a_position(values, hook):
        assert values.shape[:2] == clean.shape
        values[:, 4] *= 0.5

    model.add_hook("blocks.1.hook_resid_pre", damp_a_position)
    _, cache = model.run_with_cache(clean, attention_mask=mask)
    result = bitlens.sweep(model, corrupted, cache, metric, "z", attention_mask=mask)
    assert torch.equal(result.values, one_by_one(model, corrupted, cache, mask, "z", result))


@torch.inference_mode()
def test_last_logits_and_a_metric_that_edits_them_change_nothing(model):
    def doubling(logits):
        values = logits.numpy()
        values *= 2
        return values[0, [0, -1], 3].sum() / 2

    clean, corrupted, _ = inputs_for(model)
    results = [
        bitlens.sweep(
            model, corrupted, clean, measure, "resid_mid", "position", logits=logits
        ).values
        for measure, logits in [
            (lambda logits: logits[0, -1, 3], "all"),
            (lambda logits: logits[0, -1, 3], "last"),
            (lambda logits: logits[0, 0, 3] + logits[0, -1, 3], "all"),
            (doubling, "all"),
        ]
    ]
    assert torch.equal(results[0], results[1]) and torch.equal(results[2], results[3])


@pytest.mark.parametrize("by", ["layer", "position", "head", "position_and_head"])
def test_a_heat_map_shows_the_values(model, by, tmp_path):
    clean, corrupted, _ = inputs_for(model)
    result = bitlens.sweep(model, corrupted, clean, metric, "z", by)
    figure = result.heat_map(tmp_path / "map.png", tokens=["$a$", "$\\", "c", "d", "e", "f"])
    drawn = figure.axes[0].images[0].get_array()
    assert sorted(drawn.flatten()) == sorted(result.values.flatten().tolist())
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_a_sweep_that_cannot_be_done_is_refused(model):
    clean, corrupted, _ = inputs_for(model)
    for arguments, message in [
        ((clean, metric, "zz"), "nearest are blocks.0.attn.hook_z"),
        ((clean, metric, "resid_pre", "head"), "no heads"),
        ((clean[:, :4], metric), r"is \[2, 4, 4, 32\], but the corrupted \[2, 6"),
        (({}, metric), "lacks blocks.0.attn.hook_z"),
        ((clean, lambda logits: logits[:, 0, 0]), "one number"),
    ]:
        with pytest.raises((KeyError, ValueError), match=message):
            bitlens.sweep(model, corrupted, *arguments)
    with pytest.raises(ValueError, match="would read padding"):
        bitlens.sweep(model, ["a b c", "a"], ["c b a", "b"], metric, logits="last")
