"""The binary on a pseudo-terminal, as a person would use it."""

import fcntl
import os
import pty
import select
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager

from support import TIMEOUT, command

CTRL_C = "\x03"
CTRL_D = "\x04"


class Terminal:
    def __init__(self, descriptor: int, process: "subprocess.Popen[bytes]") -> None:
        self._descriptor = descriptor
        self._process = process
        self._unread = b""

    def type(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def read_until(self, text: str) -> str:
        """Waits for `text`, and returns what was shown up to its end."""
        deadline = time.monotonic() + TIMEOUT
        while text.encode() not in self._unread:
            assert time.monotonic() < deadline, f"no {text!r} in {self._unread[-500:]!r}"
            self._receive()
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode(errors="replace") + text

    def wait_for_output(self, size: int) -> None:
        deadline = time.monotonic() + TIMEOUT
        while len(self._unread) < size:
            assert time.monotonic() < deadline, self._unread
            self._receive()

    def exit_status(self) -> int:
        return self._process.wait(TIMEOUT)

    def has_usual_modes(self) -> bool:
        modes = termios.tcgetattr(self._descriptor)[3]
        return bool(modes & termios.ICANON and modes & termios.ECHO)

    def _receive(self) -> None:
        if select.select([self._descriptor], [], [], 1)[0]:
            self._unread += os.read(self._descriptor, 4096)


def _take_control_of_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


@contextmanager
def open_terminal(*arguments: object) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        command(*arguments),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=_take_control_of_terminal,  # noqa: PLW1509 (the tests start no threads)
    )
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
