"""Embeddings and scores beside transformers', on tiny random models and on MiniLM."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import tokenizers
import torch
import transformers

import bitlens
from bitlens.loading.options import resolve
from cases import FIXTURES, assert_close

TEXTS = ["A cat sat.", "", "Crème brûlée, İstanbul\t& 東京!", "unbelievably " * 30, "[a, b]"]
PIECES = "[PAD] [UNK] [CLS] [SEP] a b cat sat . , ! creme un ##believ ##ably ##s 東 [ ]".split()
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 48, "max_position_embeddings": 40, "initializer_range": 0.3}


def word_pieces(kind="bert"):
    vocabulary = {piece: index for index, piece in enumerate(PIECES)}
    tokenizer = tokenizers.BertWordPieceTokenizer(vocabulary)._tokenizer
    if "roberta" in kind:
        tokenizer.post_processor = tokenizers.processors.RobertaProcessing(
            ("[SEP]", 3), ("[CLS]", 2)
        )
    return tokenizer


def write_model(folder, kind, auto=transformers.AutoModel, **settings):
    torch.manual_seed(0)
    settings |= {"type_vocab_size": 1} if "roberta" in kind else {}
    settings |= {"hidden_dim": 48} if kind == "distilbert" else {}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=264, pad_token_id=0, **SIZES | settings
    )
    model = auto.from_config(config).eval()
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    word_pieces(kind).save(str(folder / "tokenizer.json"))
    return model


def write_modules(folder, pooling, *others):
    kinds = ["Transformer", "Pooling", *others]
    modules = [
        {"type": f"sentence_transformers.models.{kind}", "path": "1_Pooling"} for kind in kinds
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))


def states_of(model, tokenizer, text, most):
    tokenizer.enable_truncation(most)
    tokenizer.no_padding()
    return model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0]


@pytest.mark.parametrize(
    ("kind", "pooling", "pool"),
    [
        ("bert", {"pooling_mode_mean_tokens": True}, lambda states: states.mean(0)),
        ("roberta", {"pooling_mode": "cls"}, lambda states: states[0]),
        ("distilbert", {"pooling_mode_max_tokens": True}, lambda states: states.amax(0)),
    ],
)
def test_an_encoder_pools_as_its_folder_says(tmp_path, kind, pooling, pool):
    model = write_model(tmp_path, kind)
    write_modules(tmp_path, pooling)
    embedder = bitlens.Embedder(tmp_path)
    most = 39 if kind == "roberta" else 40
    expected = torch.stack(
        [pool(states_of(model, word_pieces(kind), text, most)) for text in TEXTS]
    )
    found = embedder.embed(TEXTS)
    assert_close(found, expected)
    assert torch.equal(found, torch.stack([embedder.embed(text) for text in TEXTS]))


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "distilbert"])
def test_a_cross_encoder_scores_pairs_and_cuts_the_longer_text(tmp_path, kind):
    model = write_model(
        tmp_path, kind, transformers.AutoModelForSequenceClassification, num_labels=1
    )
    tokenizer = word_pieces(kind)
    tokenizer.enable_truncation(39 if "roberta" in kind else 40)
    embedder = bitlens.Embedder(tmp_path)
    documents = [text for text in TEXTS if text]
    for query in "cats sat", "a b " * 12:
        expected = []
        for pair in (tokenizer.encode(query, text) for text in documents):
            types = {"token_type_ids": torch.tensor([pair.type_ids])} if kind == "bert" else {}
            expected.append(model(torch.tensor([pair.ids]), **types).logits[0, 0].sigmoid())
        assert_close(embedder.score(query, documents), torch.stack(expected))
    with pytest.raises(bitlens.Error, match="cross-encoder"):
        embedder.embed("a")


def test_a_decoder_pools_its_last_token_after_a_prompt(tmp_path):
    model = write_model(tmp_path, "qwen3", num_key_value_heads=1, head_dim=16)
    shutil.copy(FIXTURES / "images/gemma3/model/tokenizer.json", tmp_path)
    write_modules(tmp_path, {"pooling_mode_lasttoken": True}, "Normalize")
    (tmp_path / "config_sentence_transformers.json").write_text('{"prompts": {"query": "Q: "}}')
    (tmp_path / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    last = torch.stack(
        [states_of(model, tokenizer, f"Q: {text}".lower(), 40)[-1] for text in TEXTS]
    )
    embedder = bitlens.Embedder(tmp_path)
    assert_close(embedder.embed(TEXTS, "query"), last / last.norm(dim=1, keepdim=True))
    with pytest.raises(bitlens.Error, match=r"\[query\]"):
        embedder.embed("a", "passage")


def test_gguf_gives_what_safetensors_do(tmp_path):
    model = write_model(tmp_path, "bert")
    write_modules(tmp_path, {"pooling_mode": "cls"}, "Normalize")
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "bert")
    counts = {"block_count": 2, "context_length": 40, "embedding_length": 32, "pooling_type": 2}
    for key, count in (counts | {"feed_forward_length": 48, "attention.head_count": 2}).items():
        writer.add_uint32(f"bert.{key}", count)
    writer.add_causal_attention(False)
    writer.add_layer_norm_eps(1e-12)
    writer.add_tokenizer_model("bert")
    writer.add_token_list(PIECES[:4] + [f"▁{piece}".removeprefix("▁##") for piece in PIECES[4:]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, 2)
    for name, tensor in model.state_dict().items():
        if not name.startswith("pooler"):
            writer.add_tensor(names.get_name(name, (".weight", ".bias")), tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    found = bitlens.Embedder(tmp_path / "model.gguf").embed(TEXTS)
    assert torch.equal(found, bitlens.Embedder(tmp_path).embed(TEXTS))


def test_hooks_read_and_edit_an_encoder(tmp_path):
    model = write_model(tmp_path, "bert")
    embedder = bitlens.Embedder(tmp_path)
    embedding, cache = embedder.run_with_cache(TEXTS[0])
    assert list(cache) == embedder.hook_names()
    assert torch.equal(embedding, embedder.embed(TEXTS[0]))
    assert_close(
        cache["blocks.1.hook_resid_post"][0], states_of(model, word_pieces(), TEXTS[0], 40)
    )
    hooks = [("blocks.1.hook_resid_post", lambda values, hook: values * 2)]
    assert_close(embedder.embed(TEXTS[0], fwd_hooks=hooks), 2 * embedding)
    with pytest.raises(bitlens.Error, match="NaN"):
        embedder.embed("a", fwd_hooks=[("hook_embed", lambda values, hook: values * torch.nan)])


def test_what_would_be_wrong_is_refused(tmp_path):
    write_model(tmp_path, "bert")
    with pytest.raises(bitlens.Error, match="bitlens embed"):
        bitlens.load(tmp_path)
    with pytest.raises(bitlens.Error, match="no classifier"):
        bitlens.Embedder(tmp_path).score("a", ["b"])
    write_modules(tmp_path, {"pooling_mode": "mean"}, "Dense")
    with pytest.raises(bitlens.Error, match="Dense"):
        bitlens.Embedder(tmp_path)
    write_modules(tmp_path, {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True})
    with pytest.raises(bitlens.Error, match="one way of pooling"):
        bitlens.Embedder(tmp_path)


def test_the_command_embeds_with_minilm_as_transformers_does(tmp_path):
    try:
        folder = resolve("sentence-transformers/all-MiniLM-L6-v2")
    except bitlens.Error as error:
        pytest.skip(f"MiniLM cannot be fetched: {error}")
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    texts = [*TEXTS, "word " * 300]
    means = torch.stack([states_of(model, tokenizer, text, 256).mean(0) for text in texts])
    command = [Path(sys.executable).with_name("bitlens"), "embed", folder]
    printed = subprocess.run([*command, *texts], capture_output=True, text=True, check=True)
    assert "1 of 6 texts are cut to 256 tokens" in printed.stderr
    found = torch.tensor(json.loads(printed.stdout))
    assert_close(found, means / means.norm(dim=1, keepdim=True))

    (tmp_path / "texts.txt").write_text("\r\n".join(texts), encoding="utf-8-sig")
    subprocess.run([*command, "--file", "texts.txt", "-o", "a.npy"], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "a.npy"), found)
