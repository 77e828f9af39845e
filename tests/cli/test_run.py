"""`bitlens run`: prompts, the default model, and chat on a terminal."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import DENSE, ROOT, bitlens, copy_model, edit_json, error_of
from terminal import CTRL_C, CTRL_D, open_terminal

GREEDY = ("--temperature", 0, "-n", 12)
PROMPT_SIGN = "\r\n\r\n> "
GREETING_END = "exits.\r\n> "


def prompt_length(report: str) -> int:
    return int(re.findall(r"\[prompt: (\d+) tokens", report)[-1])


def put_in_cache(name: str, tmp_path: Path) -> None:
    repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
    commit = "a" * 40
    copy_model(DENSE, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)


@pytest.fixture
def endless(model: Path) -> Path:
    """A model with no stop token, and a context that it takes hours to fill."""
    edit_json(model / "config.json", max_position_embeddings=2**20, eos_token_id=None)
    edit_json(model / "tokenizer.json", added_tokens=[])
    edit_json(model / "tokenizer_config.json", bos_token=None, eos_token=None, pad_token=None)
    (model / "generation_config.json").unlink()
    return model


def test_the_template_is_applied_unless_raw() -> None:
    rendered = (
        "<|im_start|>system\nBe brief.<|im_end|>\n"
        "<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\n"
    )
    chat = bitlens("run", DENSE, "-p", "Hi", "--system", "Be brief.", *GREEDY)
    raw = bitlens("run", DENSE, "-p", rendered, "--raw", *GREEDY)
    assert chat.stdout == raw.stdout != "\n"
    assert prompt_length(chat.stderr) == prompt_length(raw.stderr)


def test_a_model_with_no_template_continues_the_text(model: Path) -> None:
    edit_json(model / "tokenizer_config.json", chat_template=None)
    result = bitlens("run", model, "-p", "Hi", *GREEDY)
    assert "no chat template" in result.stderr
    assert result.stdout == bitlens("run", DENSE, "-p", "Hi", "--raw", *GREEDY).stdout


def test_exactly_one_bos(model: Path) -> None:
    bos = "<|endoftext|>"
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    adds_bos = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": single,
        "special_tokens": {bos: {"id": bos, "ids": [317], "tokens": [bos]}},
    }
    edit_json(model / "tokenizer.json", post_processor=adds_bos)
    template = "{{ bos_token }}{{ messages[0].content }}"
    edit_json(model / "tokenizer_config.json", add_bos_token=True, chat_template=template)
    assert prompt_length(bitlens("run", model, "-p", "x", *GREEDY).stderr) == 2
    assert prompt_length(bitlens("run", model, "-p", "x", "--raw", *GREEDY).stderr) == 2


def test_a_piped_prompt() -> None:
    given = bitlens("run", DENSE, "-p", "Hi", *GREEDY)
    assert bitlens("run", DENSE, *GREEDY, input="Hi\n").stdout == given.stdout
    assert "no prompt" in error_of("run", DENSE, input="")


def test_a_seed_repeats_the_reply() -> None:
    def reply(seed: int) -> str:
        return bitlens(
            "run", DENSE, "-p", "Hi", "-n", 20, "--temperature", 2, "--seed", seed
        ).stdout

    assert reply(1) == reply(1) != reply(2)


def test_the_default_model_falls_back_and_ignores_an_idle_pipe(tmp_path: Path) -> None:
    assert "error: no default model" in bitlens("run", status=1).stderr
    put_in_cache("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path)
    reader, writer = os.pipe()
    with open(reader, "rb") as idle, open(writer, "wb"):
        result = bitlens("run", *GREEDY, stdin=idle)
    assert "falling back to HuggingFaceTB/SmolLM2-135M-Instruct" in result.stderr

    [question] = re.findall(r"^> (.*)", result.stderr, re.MULTILINE)
    asked = bitlens("run", DENSE, "-p", question, "--quantize", "q8_0", *GREEDY)
    assert result.stdout == asked.stdout
    assert question not in bitlens("run", *GREEDY, input="Hi").stderr


def test_the_default_model_chats_after_its_sample(tmp_path: Path) -> None:
    put_in_cache("HuggingFaceTB/SmolLM2-360M-Instruct", tmp_path)
    with open_terminal("run", *GREEDY) as terminal:
        assert "[prompt:" in terminal.read_until(GREETING_END)
        terminal.type(CTRL_D)
        assert terminal.exit_status() == 0


def test_ctrl_c_stops_the_reply_and_then_exits(endless: Path) -> None:
    with open_terminal("run", endless, "--temperature", 2, "-t", 2) as terminal:
        terminal.read_until(GREETING_END)
        for message in ("Hello\n", "Again\n"):
            terminal.type(message)
            terminal.wait_for_output(100)
            terminal.type(CTRL_C)
            terminal.read_until("interrupted]" + PROMPT_SIGN)
        terminal.type(CTRL_C)
        assert terminal.exit_status() == 0


def test_a_chat_remembers_until_the_context_is_full(endless: Path) -> None:
    with open_terminal("run", endless, "-c", 256, "-n", 1, "--seed", 1) as terminal:
        terminal.read_until(GREETING_END)
        terminal.type("x " * 300 + "\n")
        assert "context holds 256" in terminal.read_until(PROMPT_SIGN)
        turns = []
        for _ in range(8):
            terminal.type("Hello\n")
            turns.append(terminal.read_until(PROMPT_SIGN))
    assert "forgetting" not in turns[1]
    assert any("forgetting" in turn for turn in turns)
    assert not any("error" in turn for turn in turns)


def test_a_models_control_codes_do_not_reach_a_terminal(endless: Path) -> None:
    arguments = ("run", endless, "-p", "Hi", "-n", 400, "--seed", 1)
    uniform = ("--temperature", 1000, "--top-k", 0, "--top-p", 1)
    control_codes = {chr(code) for code in range(32)} - set("\t\r\n")
    assert control_codes & set(bitlens(*arguments, *uniform).stdout)
    with open_terminal(*arguments, *uniform) as terminal:
        shown = terminal.read_until("[prompt:").replace("\x1b[K", "")
    assert not control_codes & set(shown), json.dumps(shown)


def test_a_draft_changes_no_reply_and_its_acceptance_is_shown(model: Path) -> None:
    options = ("-p", "the cat sat", "--raw", *GREEDY)
    guessing = bitlens("run", DENSE, *options, "--draft", DENSE, "--draft-length", 3)
    plain = bitlens("run", DENSE, *options, "--draft", "none")
    assert guessing.stdout == plain.stdout
    assert re.search(r"; [1-9]\d* of \d+ guesses accepted", guessing.stderr)
    assert "guesses" not in plain.stderr
    shutil.copyfile(
        ROOT / "tests/fixtures/tokenizer/qwen2/tokenizer.json", model / "tokenizer.json"
    )
    (model / "tokenizer_config.json").unlink()
    assert "another vocabulary" in error_of("run", DENSE, *options, "--draft", model)
