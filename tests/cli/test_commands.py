"""What each command but `run` prints and writes."""

import json
import math
import statistics
from pathlib import Path

import pytest
from support import CASES, DENSE, GGUF, MIXED, bitlens, read_npy


def test_help_and_version() -> None:
    assert bitlens("--version").stdout.startswith("bitlens ")
    overview = bitlens("--help").stdout
    for name in ("run", "inspect", "tokenize", "logits", "perplexity", "bench"):
        assert name in overview
        assert f"  bitlens {name}" in bitlens(name, "--help").stdout


@pytest.mark.parametrize("folder", sorted(CASES.iterdir()), ids=lambda folder: folder.name)
def test_logits_match_the_reference(folder: Path, tmp_path: Path) -> None:
    case = json.loads((folder / "case.json").read_text())
    tokens = ",".join(map(str, case["tokens"]))
    output = tmp_path / "logits.npy"
    exact = ("--dtype", "f32", "--math", "exact")
    result = bitlens("logits", "--tokens", tokens, folder / case["model"], "-o", output, *exact)
    assert result.stdout == ""
    assert list(tmp_path.iterdir()) == [output]
    for found, expected in zip(read_npy(output), read_npy(folder / "logits.npy"), strict=True):
        assert math.dist(found, expected) < 2e-4 * math.hypot(*expected)


def test_logits_of_a_text_are_those_of_its_tokens(tmp_path: Path) -> None:
    tokens = ",".join(bitlens("tokenize", DENSE, "Hello there").stdout.split())
    bitlens("logits", DENSE, "-p", "Hello there", "-o", tmp_path / "text.npy")
    bitlens("logits", DENSE, "--tokens", tokens, "-o", tmp_path / "tokens.npy")
    assert read_npy(tmp_path / "text.npy") == read_npy(tmp_path / "tokens.npy")


def test_quantize_at_load_changes_logits_a_little(tmp_path: Path) -> None:
    common = ("logits", DENSE, "--tokens", "1", "--dtype", "f32", "--math", "exact")
    bitlens(*common, "-o", tmp_path / "dense.npy")
    bitlens(*common, "-o", tmp_path / "q8.npy", "--quantize", "q8_0")
    [dense], [quantized] = read_npy(tmp_path / "dense.npy"), read_npy(tmp_path / "q8.npy")
    assert 0 < math.dist(dense, quantized) < 0.1 * math.hypot(*dense)


def test_tokenize_reads_control_tokens_unless_plain(tmp_path: Path) -> None:
    assert bitlens("tokenize", DENSE, "<|im_start|>").stdout == "318\n"
    plain = bitlens("tokenize", DENSE, "<|im_start|>", "--plain").stdout
    assert len(plain.split()) > 1
    (tmp_path / "text").write_text("<|im_start|>")
    assert bitlens("tokenize", DENSE, "--file", tmp_path / "text", "--plain").stdout == plain
    assert bitlens("tokenize", DENSE, "").stdout == "\n"


def test_inspect_shows_each_encoding() -> None:
    info = json.loads(bitlens("inspect", GGUF, "--json").stdout)
    assert (info["family"], info["dtype"]) == ("llama", "f32")
    for tensor in info["tensors"]:
        bytes_per_256 = {"F32": 1024, "Q4_K": 144, "Q6_K": 210}[tensor["encoding"]]
        assert tensor["bytes"] * 256 == math.prod(tensor["shape"]) * bytes_per_256
    text = bitlens("inspect", MIXED).stdout
    assert all(word in text for word in ("llama", "affine_4", "affine_8"))


def test_perplexity_agrees_with_logits(tmp_path: Path) -> None:
    text = "The quick brown fox jumps over the lazy dog."
    (tmp_path / "text").write_text(text)
    tokens = [int(word) for word in bitlens("tokenize", DENSE, text).stdout.split()]
    bitlens("logits", DENSE, "-p", text, "-o", tmp_path / "logits.npy")
    losses = [
        math.log(sum(map(math.exp, row))) - row[token]
        for row, token in zip(read_npy(tmp_path / "logits.npy")[:-1], tokens[1:], strict=True)
    ]
    value = math.exp(statistics.mean(losses))
    error = value * statistics.stdev(losses) / math.sqrt(len(losses))

    words = bitlens("perplexity", DENSE, "--file", tmp_path / "text").stdout.split()
    assert [float(words[1]), float(words[3])] == pytest.approx([value, error], rel=1e-4)
    result = json.loads(bitlens("perplexity", DENSE, "--file", tmp_path / "text", "--json").stdout)
    assert result["perplexity"] == pytest.approx(value, rel=1e-4)


def test_bench_reports_medians() -> None:
    result = json.loads(bitlens("bench", GGUF, "-p", 8, "-n", 4, "-d", 5, "-r", 4, "--json").stdout)
    for test in ("prompt", "generated"):
        samples = result[f"{test}_samples"]
        assert len(samples) == 4
        assert result[f"{test}_tokens_per_second"] == pytest.approx(statistics.median(samples))
    assert result["load_seconds"] > 0
    assert result["peak_bytes"] > GGUF.stat().st_size


def test_bench_reports_a_quantized_cache() -> None:
    command = ("bench", GGUF, "-p", 0, "-n", 2, "-r", 1, "--json", "--kv-dtype")
    half, quantized = (json.loads(bitlens(*command, name).stdout) for name in ("f16", "q8_0"))
    assert (half["kv_dtype"], quantized["kv_dtype"]) == ("f16", "q8_0")
    assert quantized["cache_bytes_per_token"] * 64 == half["cache_bytes_per_token"] * 34


def test_bench_times_replies_by_kind(tmp_path: Path) -> None:
    file = tmp_path / "prompts.json"
    file.write_text(json.dumps({"chat": ["Hi", "Why?"], "edit": ["Why?"]}))
    options = ("--prompts", file, "-n", 9, "--draft", DENSE, "--draft-length", 2)
    replies = json.loads(bitlens("bench", DENSE, *options, "--json").stdout)["replies"]
    assert list(replies) == ["chat", "edit"]
    for kind in replies.values():
        assert kind["generated_tokens_per_second"] > 0
        assert 0 < kind["accepted_tokens"] <= kind["drafted_tokens"]
    file.write_text('{"chat": "Hi"}')
    assert "prompts.json" in bitlens("bench", DENSE, *options, status=1).stderr


def test_bench_leaves_out_a_test_of_no_tokens() -> None:
    text = bitlens("bench", GGUF, "-p", 0, "-n", 2, "-r", 1).stdout
    assert "generation" in text
    assert "prompt" not in text
