import json
import os
import random
import shutil
import signal
import threading
import time
from contextlib import contextmanager

import pytest
import safetensors.torch
import torch

import bitlens
from cases import FIXTURES, copy_case, edit_json, load_case, path_of

NAMES = ["blocks.1.hook_resid_post", "blocks.0.attn.hook_z"]
SETTINGS = {"window": 24, "rows_per_shard": 100, "progress": False}


def corpus(count, seed=0):
    generator = random.Random(seed)
    words = "the cat sat on a mat and then went to see naïve dogs".split()
    return [" ".join(generator.choices(words, k=generator.randrange(14))) for _ in range(count)]


def read(result):
    shards = [safetensors.torch.load_file(path) for path in result.shards]
    return {name: torch.cat([shard[name] for shard in shards]) for name in shards[0]}


def assert_same_rows(result, expected):
    found, expected = read(result), read(expected)
    assert found.keys() == expected.keys()
    assert all(torch.equal(found[name], expected[name]) for name in found)


def interrupted(texts):
    yield from texts
    raise KeyboardInterrupt


def test_every_token_has_the_row_of_its_own_pass(model, tmp_path):
    texts = corpus(12)
    names = [*NAMES, "ln_final.hook_normalized"]
    result = bitlens.harvest(model, texts, names, tmp_path, **SETTINGS)
    rows = read(result)
    assert len(result.shards) > 2 and result.rows == len(rows["token"])
    for index, text in enumerate(texts):
        tokens = model.to_tokens(text, prepend_bos=False)[0]
        own = (rows["text"] == index) & (rows["position"] >= 0)
        assert torch.equal(rows["token"][own], tokens)
        assert rows["position"][own].tolist() == list(range(len(tokens)))
        for start in range(0, len(tokens), 23):
            window = [model.tokenizer.bos_token_id, *tokens[start : start + 23].tolist()]
            _, cache = model.run_with_cache(window)
            for name in names:
                assert torch.equal(rows[name][own][start : start + 23], cache[name][0, 1:])
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["complete"] and sum(manifest["shards"].values()) == result.rows


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_file_of_lines_gives_the_same_rows_in_half_precision(model, encoding, tmp_path):
    texts = corpus(6)
    (tmp_path / "corpus.txt").write_bytes("\r\n".join(texts).encode(encoding))
    wide = read(bitlens.harvest(model, texts, NAMES, tmp_path / "wide", **SETTINGS))
    half = bitlens.harvest(
        model, tmp_path / "corpus.txt", NAMES, tmp_path / "half", dtype="bf16", **SETTINGS
    )
    assert torch.equal(read(half)[NAMES[0]], wide[NAMES[0]].bfloat16())


@pytest.mark.parametrize("encoding", ["utf-16-le", "latin-1"])
def test_a_file_in_another_encoding_is_refused(model, encoding, tmp_path):
    (tmp_path / "corpus.txt").write_text("naïve" if encoding == "latin-1" else "cat", encoding)
    with pytest.raises(bitlens.Error, match="corpus.txt: .*UTF-8"):
        bitlens.harvest(model, tmp_path / "corpus.txt", NAMES, tmp_path / "out", **SETTINGS)


@contextmanager
def signalling_pipe(path, pieces, handler):
    """A pipe whose writer signals the main thread before it opens it, and after each piece."""

    def send_signal():
        time.sleep(0.2)  # The reader is waiting by then.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        time.sleep(0.05)

    def write():
        send_signal()
        with path.open("wb", buffering=0) as pipe:
            for piece in pieces:
                pipe.write(piece)
                send_signal()

    os.mkfifo(path)
    previous = signal.signal(signal.SIGUSR1, handler)
    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield writer
    finally:
        writer.join(30)
        signal.signal(signal.SIGUSR1, previous)


def test_a_handled_signal_loses_nothing_of_a_pipe(model, tmp_path):
    with signalling_pipe(tmp_path / "pipe", [b"a cat\nthe d", b"og"], lambda *_: None):
        piped = bitlens.harvest(model, tmp_path / "pipe", NAMES, tmp_path / "piped", **SETTINGS)
    listed = bitlens.harvest(model, ["a cat", "the dog"], NAMES, tmp_path / "listed", **SETTINGS)
    assert_same_rows(piped, listed)


def test_ctrl_c_ends_the_wait_for_a_pipe(model, tmp_path):
    is_open, has_stopped = threading.Event(), threading.Event()

    def pieces():
        is_open.set()
        yield b"a cat"
        has_stopped.wait(20)

    def interrupt(*_):
        if is_open.is_set():
            raise KeyboardInterrupt

    with signalling_pipe(tmp_path / "pipe", pieces(), interrupt) as writer:
        with pytest.raises(KeyboardInterrupt):
            bitlens.harvest(model, tmp_path / "pipe", NAMES, tmp_path / "out", **SETTINGS)
        assert writer.is_alive()
        has_stopped.set()


def test_an_interrupted_harvest_goes_on(model, tmp_path):
    texts = corpus(20)

    with pytest.raises(KeyboardInterrupt):
        bitlens.harvest(model, interrupted(texts[:12]), NAMES, tmp_path / "a", **SETTINGS)
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "a").glob("shard*")}
    assert not json.loads((tmp_path / "a/manifest.json").read_text())["complete"]

    resumed = bitlens.harvest(model, texts, NAMES, tmp_path / "a", **SETTINGS)
    assert 0 < resumed.reused_shards == len(written) < len(resumed.shards)
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())
    assert_same_rows(resumed, bitlens.harvest(model, texts, NAMES, tmp_path / "b", **SETTINGS))


def test_a_folder_is_never_mixed_with_another_harvest(model, tmp_path):
    texts = corpus(12)
    first = bitlens.harvest(model, texts, NAMES, tmp_path, **SETTINGS)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def nested():
        bitlens.harvest(model, texts, NAMES, tmp_path, **SETTINGS)
        yield ""

    for arguments, message in [
        ((model, corpus(12, seed=1), NAMES), "other texts"),
        ((model, [], NAMES), "longer corpus"),
        ((model, texts, NAMES[:1]), "other activations"),
        ((load_case("models/llama-mlx-4bit"), texts, NAMES), "other weights"),
        ((model, nested(), NAMES), "another harvest is writing"),
        ((model, texts, "blocks.0.attn.hook_pattern"), "no row of one size"),
    ]:
        with pytest.raises((bitlens.Error, ValueError), match=message):
            bitlens.harvest(*arguments, tmp_path, **SETTINGS)
    with (
        model.hooks([("hook_embed", lambda values, hook: values * 0)]),
        pytest.raises(bitlens.Error, match="hooks attached"),
    ):
        bitlens.harvest(model, texts, NAMES, tmp_path, **SETTINGS)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    first.shards[1].write_bytes(before[first.shards[1]][:-9])
    with pytest.raises(bitlens.Error, match="damaged"):
        bitlens.harvest(model, texts, NAMES, tmp_path, **SETTINGS)


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) * 3 // 4 & ~3] ^= 1
    file.write_bytes(content)


def drop_a_merge(folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["model"]["merges"].pop()
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


SHARDED = "models/qwen2-bf16-sharded"
CHANGES = {
    "a bit of a shard": (SHARDED, lambda at: flip_a_bit(max(at.glob("*.safetensors"))), "weights"),
    "a bit of a GGUF file": ("models/llama-gguf-q4-k-m", flip_a_bit, "weights"),
    "a setting": (SHARDED, lambda at: edit_json(at / "config.json", rms_norm_eps=0.1), "config"),
    "a merge": (SHARDED, drop_a_merge, "tokenizer"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_harvest_knows_its_model_as_loaded_and_not_its_path(change, tmp_path):
    case, edit, part = CHANGES[change]
    path = copy_case(case, tmp_path / "copy")
    original = bitlens.load(path)
    edit(path)

    def harvest(model):
        return bitlens.harvest(model, ["a cat"], NAMES, tmp_path / "out", **SETTINGS)

    harvest(original)
    with pytest.raises(bitlens.Error, match=f"other {part}"):
        harvest(path)
    assert harvest(path_of(case)).reused_shards == 1


def test_a_fingerprint_ignores_how_a_checkpoint_was_saved(tmp_path):
    folder = copy_case(SHARDED, tmp_path / "copy")
    tensors = {}
    for shard in list(folder.glob("*.safetensors")):
        tensors |= safetensors.torch.load(shard.read_bytes())
        shard.unlink()
    (folder / "model.safetensors.index.json").unlink()
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    edit_json(folder / "config.json", _name_or_path="elsewhere")
    assert bitlens.load(folder).fingerprint == load_case(SHARDED).fingerprint


def test_a_fingerprint_covers_only_the_ids_of_a_generation_config(tmp_path):
    folder = copy_case(SHARDED, tmp_path / "copy")

    def fingerprint(**changes):
        config = {"bos_token_id": 1, "eos_token_id": 2} | changes
        (folder / "generation_config.json").write_text(json.dumps(config))
        return bitlens.load(folder).fingerprint

    original = fingerprint()
    assert fingerprint(temperature=0.5, transformers_version="0") == original
    for change in {"bos_token_id": 3}, {"eos_token_id": [2, 3]}:
        assert fingerprint(**change).differences(original) == ["tokenizer"]


def test_no_setting_may_differ_or_change_on_the_way(tmp_path):
    def harvest(model, texts=("a cat",), folder=tmp_path / "out"):
        bitlens.harvest(model, texts, NAMES, folder, **SETTINGS)

    model = load_case(SHARDED)
    harvest(model)
    caches = {"kv_dtype": "f16"}, {"kv_dtype": "q8_0"}
    for options in {"quantize": "q8_0"}, {"math": "fast"}, {"dtype": "bf16"}, *caches:
        with pytest.raises(bitlens.Error, match="other (quantize|numerics)"):
            harvest(load_case(SHARDED, **options))

    def changing():
        yield from corpus(12)
        model.enable_compatibility_mode()

    with pytest.raises(bitlens.Error, match="changed while"):
        harvest(model, changing(), tmp_path / "changing")
    with pytest.raises(bitlens.Error, match="other processing"):
        harvest(model)


def test_a_folder_of_format_1_goes_on(tmp_path):
    """Version 0.1 wrote the fixture, and was interrupted after four texts."""
    folder = shutil.copytree(FIXTURES / "harvest/format-1", tmp_path / "old")
    texts = [f"the cat {number} sat" for number in range(6)]

    def harvest(path, folder=folder):
        model = bitlens.load(path, dtype="f32")
        options = {"dtype": "f16", "rows_per_shard": 8, "progress": False}
        return bitlens.harvest(model, texts, "blocks.0.hook_resid_pre", folder, **options)

    with pytest.raises(bitlens.Error, match="other weights"):
        harvest(path_of("models/llama-mlx-mixed-4-8"))
    copy = copy_case("models/llama-mlx-4bit", tmp_path / "copy")
    with pytest.warns(UserWarning, match="weaker fingerprint"):
        resumed = harvest(copy)
    assert resumed.reused_shards == 3 < len(resumed.shards)
    assert_same_rows(resumed, harvest(copy, tmp_path / "new"))
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["format"] == 1 and manifest["complete"]

    edit_json(copy / "config.json", rms_norm_eps=0.1)
    with pytest.raises(bitlens.Error, match="other config"):
        harvest(copy)


def test_the_fingerprints_of_format_1_stay_those_of_version_0_1():
    expected = json.loads((FIXTURES / "harvest/format-1-fingerprints.json").read_text())
    assert {case: load_case(case).weights.fingerprint() for case in expected} == expected


def test_a_killed_harvests_worker_and_leavings_block_nothing(model, tmp_path):
    texts = corpus(12)
    parent_lives, parent_holds = os.pipe()

    def start_a_worker_and_die():
        if not os.fork():
            os.close(parent_holds)
            os.close(is_started)
            os.read(parent_lives, 1)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)
        yield ""

    has_started, is_started = os.pipe()
    if not (writer := os.fork()):
        try:
            bitlens.harvest(model, start_a_worker_and_die(), NAMES, tmp_path, **SETTINGS)
        finally:
            os._exit(1)
    os.close(is_started)
    try:
        assert os.waitstatus_to_exitcode(os.waitpid(writer, 0)[1]) == -signal.SIGKILL
        os.read(has_started, 1)
        (tmp_path / ".shard-000099.safetensors.partial").write_text("half")
        assert bitlens.harvest(model, texts, NAMES, tmp_path, **SETTINGS).rows
        assert not list(tmp_path.glob(".*"))
    finally:
        for descriptor in parent_lives, parent_holds, has_started:
            os.close(descriptor)
