"""Running a program in a pty, and reading its screen."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager, suppress

import pyte

LAUNCH = [sys.executable, "-c", "from patchstep.tui.cli import main; main()"]


class Terminal:
    def __init__(self, folder, *arguments, launch=LAUNCH, **environment):
        self.fd, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        self.process = subprocess.Popen(
            [*launch, *arguments],
            cwd=folder,
            env=os.environ
            | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
            | environment,
            **dict.fromkeys(("stdin", "stdout", "stderr"), child),
        )
        os.close(child)
        self.screen = pyte.Screen(80, 24)
        self.stream = pyte.ByteStream(self.screen)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text
            with suppress(OSError):
                if select.select([self.fd], [], [], 0.05)[0]:
                    self.stream.feed(os.read(self.fd, 1 << 16))

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def expect(self, text, keys=""):
        os.write(self.fd, keys.encode())
        self.until(lambda: text in self.text)

    def status(self, keys=""):
        os.write(self.fd, keys.encode())
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode


@contextmanager
def terminals(folder):
    opened = []

    def start(*arguments, **environment):
        opened.append(Terminal(folder, *arguments, **environment))
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.fd)
