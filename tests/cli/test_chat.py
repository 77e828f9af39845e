"""The chat's line editor and commands, on a terminal."""

import re
from pathlib import Path

import pytest
from support import ROOT, edit_json
from terminal import CTRL_C, open_terminal

LEFT, UP = "\x1b[D", "\x1b[A"
FIVE_LINES = "one\ntwo\n\n\tfour\nfünf"
LONG_LINE = "".join(f"{number:04} " for number in range(4000)) + "end"
# It refuses every message, and so tells exactly what it was given.
TELLING = """{% set all = messages | map(attribute='content') | join('|') %}
{{ raise_exception('got ' ~ all | length ~ ' ' ~ (all[:9] ~ all[9:][-20:]) | tojson ~ '.') }}"""


def told(text: str) -> str:
    ends = (text[:9] + text[9:][-20:]).replace("\n", "\\n").replace("\t", "\\t")
    return f'got {len(text)} "{ends}".'


@pytest.fixture
def chat(model: Path):
    """A function that types some keys, and returns what the model was sent."""
    edit_json(model / "tokenizer_config.json", chat_template=TELLING)
    with open_terminal("run", model) as terminal:

        def send(*bursts: str) -> str:
            for keys in bursts:
                terminal.read_until("\x1b[?2004h")
                terminal.type(keys)
            terminal.read_until("got ")
            return "got " + terminal.read_until('".')

        yield send


@pytest.mark.parametrize("text", [FIVE_LINES, LONG_LINE, FIVE_LINES * 900], ids=len)
def test_a_paste_is_one_message(chat, text: str) -> None:
    as_sent = text.replace("\n", "\r")
    assert chat(f"<\x1b[200~{as_sent}\x1b[201~>\r") == told(f"<{text}>")
    assert chat(as_sent + "\r") == told(text)  # From a terminal that does not bracket pastes.


def test_arrow_keys_edit_and_recall(chat) -> None:
    assert chat(f"héo{LEFT}ll\r") == told("héllo")
    assert chat(f"{UP}!\r") == told("héllo!")
    assert chat(f"{UP}{UP}\x7f\r") == told("héll")


def test_commands_do_not_reach_the_model(chat) -> None:
    assert chat("/help\r", "/sytem x\r", "/system Be brief.\r", "/etc/hosts\r") == told(
        "Be brief.|/etc/hosts"
    )
    assert chat("/system\r", " /bye\r") == told(" /bye")


def test_a_terminal_that_cannot_be_drawn_on_edits_lines_itself(model: Path, monkeypatch) -> None:
    monkeypatch.setenv("TERM", "emacs")
    edit_json(model / "tokenizer_config.json", chat_template=TELLING)
    with open_terminal("run", model) as terminal:
        terminal.read_until("> ")
        terminal.type("ax\x7fb\r")
        assert "ax" in terminal.read_until(told("ab"))


def test_ctrl_c_drops_a_line_before_it_exits(model: Path) -> None:
    with open_terminal("run", model) as terminal:
        terminal.read_until("> ")
        terminal.type("half a line")
        terminal.read_until("line")
        terminal.type(CTRL_C)
        terminal.read_until("> ")
        terminal.type(CTRL_C)
        assert terminal.exit_status() == 0
        assert terminal.has_usual_modes()


def test_clear_forgets_and_image_shows() -> None:
    folder = ROOT / "tests/fixtures/images"
    with open_terminal("run", folder / "gemma3/model", "-n", 1, "-c", 100) as terminal:

        def fed(*lines: str) -> int:
            for line in lines:
                terminal.read_until("\x1b[?2004h")
                terminal.type(line + "\r")
            return int(re.findall(r"prompt: (\d+)", terminal.read_until(" tokens"))[-1])

        plain = fed("Hi")
        assert fed("/clear", "Hi") == 1
        assert fed("/clear", f"/image '{folder / 'wide.png'}'", "Hi") > plain - len("user: ")
        terminal.type("/bye\r")
        assert terminal.exit_status() == 0
