"""Bad input gets one clear message and status 1; bad usage gets status 2."""

import struct
from pathlib import Path

import pytest
from support import DENSE, GGUF, bitlens, edit_json, error_of


def load_error(path: Path) -> str:
    return error_of("run", path, "-p", "Hi")


@pytest.mark.parametrize(
    "arguments",
    [
        ["fly"],
        ["inspect"],
        ["tokenize", DENSE],
        ["logits", DENSE, "-o", "unused.npy"],
        ["logits", DENSE, "-o", "unused.npy", "--tokens", "1,,2"],
        ["run", DENSE, "--dtype", "f64"],
        ["run", DENSE, "--quantize", "q9"],
        ["run", DENSE, "-n", "-3"],
        ["run", DENSE, "--temperature", "nan"],
        ["run", DENSE, "--top-p", "2"],
        ["run", DENSE, "--raw", "--system", "Be brief."],
        ["bench", DENSE, "-r", "0"],
        ["bench", DENSE, "--dtype", "q8_0"],
    ],
)
def test_bad_usage(arguments: list[object]) -> None:
    assert "--help" in error_of(*arguments, status=2)


def test_missing_files(tmp_path: Path) -> None:
    assert "absent.gguf: no such file" in load_error(tmp_path / "absent.gguf")
    assert "absent.txt" in error_of("perplexity", DENSE, "--file", tmp_path / "absent.txt")
    assert "HF_HUB_OFFLINE" in error_of("inspect", "owner/name")


def test_missing_shard(model: Path) -> None:
    (model / "model-00002-of-00004.safetensors").unlink()
    assert "model-00002-of-00004.safetensors" in load_error(model)


@pytest.mark.parametrize("end", [0, 20, -1000, -1])
def test_cut_off_files(end: int, model: Path, tmp_path: Path) -> None:
    gguf = tmp_path / "cut.gguf"
    gguf.write_bytes(GGUF.read_bytes()[:end])
    assert gguf.name in load_error(gguf)
    shard = model / "model-00001-of-00004.safetensors"
    shard.write_bytes(shard.read_bytes()[:end])
    assert shard.name in load_error(model)


@pytest.mark.parametrize(
    ("content", "diagnosis"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "LFS pointer"),
        ("<!DOCTYPE html><html></html>", "web page"),
        ("These are not the weights of any model.", "GGUF"),
    ],
)
def test_foreign_file(content: str, diagnosis: str, tmp_path: Path) -> None:
    (tmp_path / "model.gguf").write_text(content)
    message = load_error(tmp_path / "model.gguf")
    assert "model.gguf" in message
    assert diagnosis in message


def test_unknown_family_is_named_without_its_control_codes(model: Path) -> None:
    edit_json(model / "config.json", model_type="novel\x1b[2J\x9b", architectures=None)
    message = load_error(model)
    assert "novel" in message
    assert not {"\x1b", "\x9b"} & set(message)


def test_unknown_encoding(tmp_path: Path) -> None:
    content = bytearray(GGUF.read_bytes())
    name = b"blk.0.attn_q.weight"
    # After a matrix's name come its rank, two sizes, and its type.
    struct.pack_into("<I", content, content.index(name) + len(name) + 4 + 2 * 8, 999)
    (tmp_path / "model.gguf").write_bytes(content)
    message = load_error(tmp_path / "model.gguf")
    assert name.decode() in message
    assert "999" in message


@pytest.mark.parametrize("token", [320, -1, 2**32 + 1])
def test_token_outside_the_vocabulary(token: int, tmp_path: Path) -> None:
    message = error_of("logits", DENSE, "--tokens", f"1,{token}", "-o", tmp_path / "out.npy")
    assert str(token) in message
    assert "vocabulary" in message
    assert not list(tmp_path.iterdir())


def test_prompt_beyond_the_context(tmp_path: Path) -> None:
    text = "The quick brown fox jumps over the lazy dog."
    count = len(bitlens("tokenize", DENSE, text).stdout.split())
    for arguments in (
        ["run", DENSE, "--raw", "-p", text],
        ["logits", DENSE, "-p", text, "-o", tmp_path / "out.npy"],
        ["bench", DENSE, "-p", count, "-n", 0],
    ):
        message = error_of(*arguments, "-c", count - 1)
        assert str(count) in message
        assert str(count - 1) in message
