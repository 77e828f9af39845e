import base64
import itertools
import json
import resource

import pytest
from support import DENSE, GGUF, MIXED, bitlens, edit_json, error_of, read_npy


def encodings(model):
    tensors = json.loads(bitlens("inspect", model, "--json").stdout)["tensors"]
    return {tensor["name"].removesuffix(".weight"): tensor["encoding"] for tensor in tensors}


@pytest.mark.parametrize("recipe", ["Q4_K_M", "q6_k", "mixed_3_6", "mixed_4_8", "nf4"])
def test_the_output_chats_as_quantizing_at_load_does(model, tmp_path, recipe):
    # GGUF always stops at <|endoftext|>, which the real Qwen lists and this fixture does not.
    edit_json(model / "generation_config.json", eos_token_id=[319, 317])
    assert "bits a weight" in bitlens("quantize", model, recipe, "-o", tmp_path / "out").stderr
    options = ["-p", "Hello, 123", "-n", 20, "--temperature", 0, "--dtype", "f32"]
    assert (
        bitlens("run", tmp_path / "out", *options).stdout
        == bitlens("run", model, "--quantize", recipe, *options).stdout
    )


def test_overrides_go_by_any_name_and_the_last_wins(tmp_path):
    (tmp_path / "more.json").write_text('{"blocks.*.mlp.in": 6, "embed": "dense"}')
    flags = ["--override", "model.layers.0.self_attn.v_proj.weight=8g32,blk.1.ffn_up=2"]
    bitlens(
        "quantize",
        DENSE,
        "affine_4",
        "--overrides",
        tmp_path / "more.json",
        *flags,
        "-o",
        tmp_path / "out",
    )
    settings = json.loads((tmp_path / "out/config.json").read_text())["quantization"]
    assert settings == {
        "bits": 4,
        "group_size": 64,
        "mode": "affine",
        "model.layers.0.self_attn.v_proj": {"bits": 8, "group_size": 32},
        "model.layers.0.mlp.up_proj": {"bits": 6, "group_size": 64},
        "model.layers.1.mlp.up_proj": {"bits": 2, "group_size": 64},
    }
    assert encodings(tmp_path / "out")["model.embed_tokens"] == "BF16"


def test_a_gguf_file_is_a_source_too(tmp_path):
    bitlens("quantize", DENSE, "q8_0,*=dense", "-o", tmp_path / "bf16.gguf")
    for name, source in [("direct", DENSE), ("by_gguf", tmp_path / "bf16.gguf")]:
        bitlens("quantize", source, "q5_k_m", "-o", tmp_path / name)
    assert (tmp_path / "direct").read_bytes() == (tmp_path / "by_gguf").read_bytes()
    assert "start from safetensors" in error_of(
        "quantize", tmp_path / "bf16.gguf", "nf4", "-o", tmp_path / "x"
    )


@pytest.mark.parametrize(
    ("source", "recipe", "status", "cause"),
    [
        (GGUF, "q8_0", 1, "quantized already"),
        (MIXED, "affine_4", 1, "quantized already"),
        (DENSE, "affine_4,blocks.0.attn.w=8", 1, "the nearest are blocks.0.attn."),
        (DENSE, "affine_4,embed=7", 2, "embed=7"),
        (DENSE, "q4_0,embed=Q2_K", 2, 'found "Q2_K"'),
        (DENSE, "q4", 2, "q4_k_m"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, source, recipe, status, cause):
    assert cause in error_of("quantize", source, recipe, "-o", tmp_path / "out", status=status)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("first", "second"), [("q4_0", "q8_0"), ("nf4", "affine_8")])
def test_only_force_overwrites_and_a_failure_keeps_the_old(tmp_path, first, second):
    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    output = tmp_path / "out"
    bitlens("quantize", DENSE, first, "-o", output)
    before = encodings(output)
    assert "--force" in error_of("quantize", DENSE, second, "-o", output)
    assert "cannot write" in error_of(
        "quantize", DENSE, second, "-o", output, "--force", preexec_fn=with_little_room
    )
    assert encodings(output) == before
    bitlens("quantize", DENSE, second, "-o", output, "--force")
    assert encodings(output) != before and list(tmp_path.iterdir()) == [output]


def test_a_folder_that_exists_is_filled_in_place(tmp_path):
    before = tmp_path.stat().st_ino
    bitlens("quantize", DENSE, "nf4", "-o", ".", cwd=tmp_path)
    assert tmp_path.stat().st_ino == before and "nf4_g64" in encodings(tmp_path).values()
    assert not list(tmp_path.glob(".*"))


def test_force_spares_the_source_and_other_files(model, tmp_path):
    (tmp_path / "links").mkdir()
    for file in model.iterdir():
        (tmp_path / "links" / file.name).symlink_to(file)
    assert "being read" in error_of("quantize", tmp_path / "links", "nf4", "-o", model, "--force")
    assert "being read" in error_of(
        "quantize", model, "q8_0", "-o", model / "config.json", "--force"
    )
    assert "being read" in error_of("quantize", model, "nf4", "-o", f"{model}/", "--force")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/thesis.txt").write_text("years of work")
    assert "thesis.txt" in error_of("quantize", model, "nf4", "-o", tmp_path / "notes", "--force")


@pytest.mark.parametrize("recipe", ["q8_0", "affine_8"])
def test_suppressed_tokens_are_never_drawn_but_keep_their_logits(model, tmp_path, recipe):
    def next_logits():
        bitlens("logits", model, "-p", "the river", "-o", tmp_path / "logits.npy")
        return read_npy(tmp_path / "logits.npy")[-1]

    before = next_logits()
    [kept] = map(int, bitlens("tokenize", model, "q").stdout.split())
    others = [token for token in range(len(before)) if token != kept]
    edit_json(model / "generation_config.json", suppress_tokens=others)
    assert next_logits() == before
    bitlens("quantize", model, recipe, "-o", tmp_path / "out")
    for path, temperature in itertools.product((model, tmp_path / "out"), (0, 2)):
        options = ["--raw", "-p", "the river", "-n", 8, "--temperature", temperature]
        assert bitlens("run", path, *options).stdout.strip() == "q" * 8


def write_vocab_and_merges(model, whole):
    merges = (merge if isinstance(merge, str) else " ".join(merge) for merge in whole["merges"])
    (model / "vocab.json").write_text(json.dumps(whole["vocab"]))
    (model / "merges.txt").write_text("\n".join(["#version: 0.2", *merges]), encoding="utf-8")
    edit_json(model / "tokenizer_config.json", tokenizer_class="Qwen2Tokenizer")


def write_tekken(model, _):
    pieces = [bytes([byte]) for byte in range(256)]
    pieces += [b"er", b"he", b"th", b"the", b" r", b"iv", b"iver", b" river", b"aa", b"aaa", b" st"]
    pieces.append(b" stones")  # No merges lead to this one.
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    pattern = (
        rf"[^\r\n\p{{L}}\p{{N}}]?(?:{upper}*{lower}+|{upper}+{lower}*)"
        r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    sizes = {"default_vocab_size": len(pieces) + 20, "default_num_special_tokens": 20}
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(piece).decode()}
        for rank, piece in enumerate(pieces)
    ]
    content = {"config": sizes | {"pattern": pattern}, "vocab": vocab}
    (model / "tekken.json").write_text(json.dumps(content))
    (model / "tokenizer_config.json").unlink()


@pytest.mark.parametrize("recipe", ["q8_0", "affine_8", "nf4"])
@pytest.mark.parametrize("write", [write_vocab_and_merges, write_tekken])
def test_the_output_keeps_any_kind_of_tokenizer(model, tmp_path, write, recipe):
    whole = json.loads((model / "tokenizer.json").read_bytes())
    added = {str(token["id"]): token for token in whole["added_tokens"]}
    edit_json(model / "tokenizer_config.json", added_tokens_decoder=added)
    (model / "tokenizer.json").unlink()
    write(model, whole["model"])
    assert "tokenizer" not in bitlens("quantize", model, recipe, "-o", tmp_path / "out").stderr
    text = "<|im_start|>[INST]the rivers, 42 stones\nthere: aaaaa naïve"
    assert (
        bitlens("tokenize", tmp_path / "out", text).stdout
        == bitlens("tokenize", model, text).stdout
    )
