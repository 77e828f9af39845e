import json
import shutil

import pytest
import torch

import bitlens
from bitlens.text.generation import Sampling
from cases import FIXTURES, KINDS, copy_case, load_case, path_of, random_tokens


@pytest.mark.parametrize("case", KINDS)
def test_a_padded_batch_generates_what_each_prompt_does_without_a_cache(case):
    model = load_case(case)
    model.add_hook("blocks.1.hook_resid_pre", lambda residual, hook: residual + 0.5)
    tokens = random_tokens(model, 2, 6)
    mask = torch.ones_like(tokens)
    mask[1, :4] = 0
    options = {"max_new_tokens": 12, "do_sample": False, "stop_at_eos": False}
    together = model.generate(tokens, attention_mask=mask, **options)
    for row, start in enumerate((0, 4)):
        alone = model.generate(tokens[row, start:], use_past_kv_cache=False, **options)
        assert torch.equal(together[row, start:], alone[0])


def test_hooks_see_the_prompt_and_then_one_position(model):
    shapes = []
    model.add_hook("blocks.0.attn.hook_pattern", lambda pattern, hook: shapes.append(pattern.shape))
    model.generate(random_tokens(model, 2, 5), 3, stop_at_eos=False)
    assert shapes == [(2, 4, 5, 5), (2, 4, 1, 6), (2, 4, 1, 7)]


def test_a_finished_sequence_is_filled_with_its_stop_token(model):
    tokens = random_tokens(model, 2, 3)
    free = model.generate(tokens, 6, do_sample=False, stop_at_eos=False)
    stop = int(free[0, 4])
    stopped = model.generate(tokens, 6, do_sample=False, eos_token_id=stop)
    assert (stopped[0, 4:] == stop).all()
    assert torch.equal(stopped[1], free[1]) and stop not in free[1]


def test_text_comes_back_as_text_and_a_seed_repeats_it(model):
    replies = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        replies.append(model.generate("the cat", 8, stop_at_eos=False))
    assert replies[0] == replies[1] != replies[2] and replies[0].startswith("the cat")


def test_tokens_padded_on_the_right_go_on_as_their_texts_do(model):
    texts, options = ["hi", "hello there my friend"], {"do_sample": False, "stop_at_eos": False}
    tokens = model.to_tokens(texts)
    continued = model.generate(tokens, 4, **options)
    assert torch.equal(continued[:, :-4], tokens)
    assert torch.equal(
        continued[:, -4:], model.generate(texts, 4, return_type="tokens", **options)[:, -4:]
    )


def test_a_full_context_ends_the_reply():
    model = load_case("models/llama-mlx-4bit", context=6)
    with pytest.warns(UserWarning, match="context of 6"):
        assert model.generate([1, 2, 3], 50, stop_at_eos=False).shape == (1, 7)


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(1, None, None, 0), [0.1, 0.4, 0.2, 0.3]),
        (Sampling(1, 2, None, 0), [0, 4 / 7, 0, 3 / 7]),
        (Sampling(1, None, 0.75, 0), [0, 4 / 9, 2 / 9, 3 / 9]),
        (Sampling(0.5, None, None, 0), [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        (Sampling(1, None, None, 0.6931), [1 / 7, 1 / 7, 2 / 7, 3 / 7]),
    ],
)
def test_draws_follow_the_settings(sampling, expected):
    torch.manual_seed(0)
    logits = torch.tensor([0.1, 0.4, 0.2, 0.3]).log().repeat(20000, 1)
    history, mask = torch.tensor([[0, 1, 1]] * 20000), torch.tensor([[0, 1, 1]] * 20000)
    shares = sampling.draw(logits, history, mask).bincount(minlength=4) / 20000
    assert shares.tolist() == pytest.approx(expected, abs=0.015)


def test_suppressed_tokens_are_never_drawn(tmp_path):
    folder = copy_case("models/qwen2-bf16-sharded", tmp_path / "model")
    suppressed = [token for token in range(320) if token != 7]
    (folder / "generation_config.json").write_text(json.dumps({"suppress_tokens": suppressed}))
    model = bitlens.load(folder)
    tokens = random_tokens(model, 2, 3)
    assert model(tokens).isfinite().all()
    for do_sample in (False, True):
        assert model.generate(tokens, 4, do_sample=do_sample)[:, 3:].unique().tolist() == [7]


@pytest.mark.parametrize("draft", ["lookup", "auto", "self"])
@pytest.mark.parametrize("do_sample", [False, True])
def test_speculation_changes_no_token(draft, do_sample):
    case = "families/qwen3-5-mtp" if draft == "auto" else "models/llama-mlx-4bit"
    source = path_of(case) if draft == "self" else draft
    replies = []
    for model in (load_case(case), load_case(case, draft=source, draft_length=4)):
        torch.manual_seed(0)
        options = {"do_sample": do_sample, "temperature": 0.3, "stop_at_eos": False}
        replies.append(model.generate([3, 4, 5, 3, 4, 5, 3], 24, **options))
        model.add_hook("hook_embed", lambda embedded, hook: -embedded)
        replies.append(model.generate([3, 4, 5, 3, 4, 5, 3], 24, **options))
    assert torch.equal(replies[0], replies[2]) and torch.equal(replies[1], replies[3])
    assert not torch.equal(replies[0], replies[1])


def test_a_draft_with_another_vocabulary_is_refused(tmp_path):
    draft = copy_case("models/qwen2-bf16-sharded", tmp_path / "draft")
    shutil.copyfile(FIXTURES / "tokenizer/qwen2/tokenizer.json", draft / "tokenizer.json")
    (draft / "tokenizer_config.json").unlink()
    with pytest.raises(bitlens.Error, match="another vocabulary"):
        load_case("models/qwen2-bf16-sharded", draft=draft)
