"""A model's life in a process: forks, freeing, interrupts, and files that change under it."""

import _thread
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

import bitlens
from bitlens import _core
from bitlens.progress import ProgressBar
from cases import GPUS, copy_case, edit_json, load_case, path_of

CASE = "models/llama-mlx-4bit"
POINT = "blocks.0.hook_resid_post"
TOKENS = torch.arange(100)[None]


def assert_in_child(check):
    """`check` returns true in a forked child, with no crash, exception or hang."""
    if not (child := os.fork()):
        holds = False
        try:
            signal.alarm(30)
            torch.set_num_threads(1)  # OpenMP does not survive a fork.
            holds = bool(check())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0 if holds else 1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def threads():
    return set(os.listdir("/proc/self/task"))


def have_ended(tasks):
    """A thread that has been joined can stay listed for a moment."""
    deadline = time.monotonic() + 10
    while tasks & threads() and time.monotonic() < deadline:
        time.sleep(0.01)
    return not tasks & threads()


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_child_uses_frees_and_reloads_a_model():
    held = [load_case(CASE, threads=3)]
    logits = held[0](TOKENS)

    def use_free_and_reload():
        assert torch.equal(held[0](TOKENS), logits) and len(threads()) == 3
        assert_in_child(lambda: torch.equal(held[0](TOKENS), logits))
        held.clear()
        return torch.equal(load_case(CASE, threads=2)(TOKENS), logits)

    assert_in_child(lambda: held.clear() is None)
    assert_in_child(use_free_and_reload)
    assert torch.equal(held[0](TOKENS), logits)


def test_a_child_uses_and_frees_a_tensor_file():
    file = bitlens.TensorFile(path_of(CASE), threads=3)
    held = [file.matrix(max(file.tensors(), key=lambda tensor: tensor.bytes).name)]
    del file
    inputs = torch.ones(64, held[0].inputs)
    expected = held[0](inputs)
    assert_in_child(lambda: torch.equal(held.pop()(inputs), expected))


def test_a_child_exits_as_programs_do():
    program = (
        "import bitlens, os, signal, sys\n"
        f"model = bitlens.load({str(path_of(CASE))!r}, threads=3)\n"
        "model('a cat')\n"
        "if not os.fork(): signal.alarm(30); sys.exit()\n"
        "sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_a_child_needs_no_lock_that_another_thread_held():
    model = load_case(CASE, threads=2)
    logits = model(TOKENS)
    is_inside, may_leave = threading.Event(), threading.Event()

    def wait(activation, hook):
        with ProgressBar.get_lock():
            is_inside.set()
            may_leave.wait()

    other = threading.Thread(target=lambda: model.run_with_hooks(TOKENS, fwd_hooks=[(POINT, wait)]))
    other.start()
    is_inside.wait()
    try:
        assert_in_child(lambda: torch.equal(model(TOKENS), logits) and model.generate("a", 2))
    finally:
        may_leave.set()
        other.join()


def test_forks_beside_loads_and_passes_and_inside_a_hook():
    model = load_case(CASE, threads=2)
    logits = model(TOKENS)
    is_over = threading.Event()

    def run():
        while not is_over.is_set():
            model.run_with_cache(TOKENS, return_cache_object=False)
            load_case(CASE, threads=2)

    def fork(*args, **kwargs):
        assert_in_child(lambda: torch.equal(model(TOKENS), logits) and load_case(CASE)("a").any())

    model.run_with_hooks(TOKENS, fwd_hooks=[(POINT, fork)])
    other = threading.Thread(target=run)
    other.start()
    try:
        for _ in range(5):
            fork()
    finally:
        is_over.set()
        other.join()


@pytest.mark.parametrize("device", GPUS)
def test_a_child_is_refused_its_parents_gpu(device):
    held = [load_case(CASE, device=device)]
    held[0](TOKENS)

    def use_and_free():
        with pytest.raises(bitlens.Error, match="forked process"):
            held[0](TOKENS)
        held.clear()
        gc.collect()
        return True

    assert_in_child(use_and_free)


def use_everything(model, folder):
    model.enable_compatibility_mode()
    model.add_caching_hooks(POINT)
    model.blocks[0].hook_resid_pre.add_hook(lambda activation, hook: None, is_permanent=True)
    assert model.W_Q.any() and model.W_E.any() and model.ln_final.w.any()
    model.run_with_cache("a cat")[1]["resid_post", 0]
    model.generate("a cat", 2, verbose=False)
    bitlens.sweep(model, [1, 2], [1, 3], torch.sum, "resid_pre", "layer", progress=False)
    bitlens.harvest(model, ["a cat"], POINT, folder, progress=False)
    with pytest.raises(ZeroDivisionError):
        model.run_with_hooks("a", fwd_hooks=[(POINT, lambda activation, hook: 1 / 0)])
    with pytest.raises(bitlens.UnknownHookError):
        model.add_hook("hook_nothing", print)


def test_del_frees_a_model_at_once(no_collector, tmp_path):
    use_everything(load_case(CASE), tmp_path / "first")  # Other libraries start their threads.
    before = threads()
    model = load_case(CASE, threads=4)
    own = threads() - before
    use_everything(model, tmp_path / "second")
    parts = [model, model.cfg, model.tokenizer, model.weights, model.blocks[0], model.hook_embed]
    parts = [weakref.ref(part) for part in parts]
    del model
    assert not any(part() is not None for part in parts)
    assert len(own) == 3 and have_ended(own)


def test_a_part_works_without_its_model_and_frees_the_engine_last(no_collector):
    expected = load_case(CASE)
    expected.enable_compatibility_mode()
    before = threads()
    model = load_case(CASE, threads=2)
    own = threads() - before
    attention, tokenizer, point = model.blocks[0].attn, model.tokenizer, model.hook_embed
    model.enable_compatibility_mode()
    del model
    assert torch.equal(attention.W_Q, expected.blocks[0].attn.W_Q)
    assert tokenizer.encode("a cat") == expected.tokenizer.encode("a cat")
    del attention, tokenizer
    point.add_hook(print)
    assert [hook.point for hook in point.fwd_hooks] == [point]
    assert len(own) == 1 and own <= threads()
    del point
    assert have_ended(own)


def test_ctrl_c_stops_a_pass_between_layers():
    model = load_case(CASE, threads=1)
    logits = model(TOKENS)
    # Python code would notice the signal by itself, so these hooks are callables written in C.
    linger = partial(next, map(time.sleep, [0.3]))
    interrupt = partial(next, map(_thread.interrupt_main, [signal.SIGINT]))
    last = []
    batch = _core.Batch(model.engine, _core.HookOptions(), _core.Adjustments(), 0)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        batch.add_hook("hook_embed", interrupt, False)
        batch.add_hook("blocks.0.hook_resid_pre", linger, False)
        batch.add_hook("ln_final.hook_normalized", last.append, False)
        with pytest.raises(KeyboardInterrupt):
            batch.run(1, TOKENS.int().numpy(), None, None, 0, None, _core.Output.logits)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not last
    assert torch.equal(model(TOKENS), logits)


def test_an_interrupt_leaves_a_model_as_it_was():
    model = load_case(CASE, threads=2)
    logits, text = model(TOKENS), model.generate("a cat", 3, do_sample=False, verbose=False)
    cfg = model.cfg.to_dict()

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.run_with_hooks(TOKENS, fwd_hooks=[(POINT, interrupt)])
    with pytest.raises(KeyboardInterrupt), model.hooks([(POINT, interrupt)]):
        model.generate("a cat", verbose=False)
    with pytest.raises(KeyboardInterrupt):
        bitlens.sweep(model, [1, 2], [1, 3], interrupt, "q_input", progress=False)
    assert not model.registry.attached and model.cfg.to_dict() == cfg
    assert model.generate("a cat", 3, do_sample=False, verbose=False) == text
    with ThreadPoolExecutor() as other:  # It would wait for ever for a lock that was left held.
        assert torch.equal(other.submit(model, TOKENS).result(), logits)


@pytest.mark.parametrize("case", [CASE, "models/llama-gguf-q4-k-m"])
def test_nothing_is_read_from_the_files_after_loading(case, tmp_path):
    def observe(model, folder):
        rows = bitlens.harvest(model, ["a cat"], POINT, folder, progress=False).shards[0]
        text = model.generate("a cat", 3, do_sample=False, verbose=False)
        manifest = (folder / "manifest.json").read_text()
        return text, model.tokenizer.stop_token_ids, model.W_U.tolist(), rows.read_bytes(), manifest

    model = bitlens.load(copy_case(case, tmp_path / "copy"), dtype="f32")
    for file in (tmp_path / "copy").rglob("*"):
        if file.is_file():
            file.write_bytes(b"")
    assert observe(model, tmp_path / "a") == observe(load_case(case), tmp_path / "b")


def test_a_pickle_never_becomes_another_model(tmp_path):
    folder = copy_case(CASE, tmp_path / "copy")
    model = bitlens.load(folder)
    edit_json(folder / "config.json", rms_norm_eps=0.1)
    with pytest.raises(bitlens.Error, match="not the model that was pickled.*config"):
        pickle.loads(pickle.dumps(model))


def test_files_that_change_during_a_load_are_refused(tmp_path, monkeypatch):
    folder = copy_case(CASE, tmp_path / "copy")
    read = _core.read_stored_weights

    def edit_and_read(*args):
        edit_json(folder / "config.json", rms_norm_eps=0.1)
        read(*args)

    monkeypatch.setattr(_core, "read_stored_weights", edit_and_read)
    with pytest.raises(bitlens.Error, match="changed while it was being loaded"):
        bitlens.load(folder)
