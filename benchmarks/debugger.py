"""The debugger's response times in a real pty, beside a bare Textual app that repaints it all.

The two get their keys in turn, so that whatever else the machine does weighs on both.

python benchmarks/debugger.py MODEL.onnx [--nodes 20000] [--keys 200]
"""

import argparse
import fcntl
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

COLUMNS, ROWS = 160, 48
MOST_RUNS = 8
FRAME_END = b"\x1b[?2026l"  # sent to a terminal that says it has synchronized output
POSITION = re.compile(rb"step (\d+)/(\d+)")
ENDED = re.compile(rb"preserved|\d+ broken|unchecked \x1b|stopped")

BARE_APP = """
from rich.segment import Segment
from rich.style import Style
from textual.app import App
from textual.strip import Strip
from textual.widget import Widget

STYLES = [Style(color=name) for name in ("red", "green", "blue", "yellow")]

class Lines(Widget):
    count = 0

    def render_line(self, y):
        text = f"step {self.count}/0 row {y}".ljust(20)
        return Strip([Segment(text, STYLES[(y + k) % 4]) for k in range(self.size.width // 20)])

class Bare(App):
    BINDINGS = [("n", "next"), ("q", "quit")]

    def compose(self):
        self.lines = Lines()
        yield self.lines

    def action_next(self):
        self.lines.count += 1
        self.lines.refresh()

Bare().run()
"""


class Terminal:
    def __init__(self, *arguments: str) -> None:
        self.fd, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # textual has its bytecode too
        self.ended = False
        self.key = "n"
        self.number = self.last = 0
        start = time.perf_counter()
        self.process = subprocess.Popen(
            [sys.executable, *arguments], stdin=child, stdout=child, stderr=child, env=environment
        )
        os.close(child)
        seen = b""
        while not POSITION.search(seen):
            seen += self.read(60)
        self.first_frame = time.perf_counter() - start

    def read(self, timeout: float) -> bytes:
        if not select.select([self.fd], [], [], timeout)[0]:
            return b""
        data = os.read(self.fd, 1 << 16)
        if b"\x1b[?2026$p" in data:
            os.write(self.fd, b"\x1b[?2026;2$y")
        if found := POSITION.search(data):
            self.number, self.last = map(int, found.groups())
            self.ended |= bool(ENDED.search(data[found.end() :].partition(b"\n")[0][:1000]))
        return data

    def idle(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self.read(left)

    def press(self, key: str) -> float:
        """Seconds from the key to the end of the first frame that shows another step."""
        self.idle(0.03)
        number, seen = self.number, b""
        start = time.perf_counter()
        os.write(self.fd, key.encode())
        while self.number == number or not seen.endswith(FRAME_END):
            if not (data := self.read(20)):
                raise TimeoutError(f"no frame followed the key {key!r}")
            seen += data
        return time.perf_counter() - start

    def step(self) -> float:
        """Forward, and back from the end."""
        self.key = "n" if self.number == 0 else "p" if self.number == self.last else self.key
        return self.press(self.key)

    def jump(self, offset: int) -> float:
        """Click on the header's track, in the half of the run that is not the current one."""
        column = 100 - offset if self.number < self.last / 2 else 42 + offset
        return self.press(f"\x1b[<0;{column};1M\x1b[<0;{column};1m")

    def show(self, view: str) -> None:
        os.write(self.fd, view.encode())
        self.idle(0.3)

    def close(self) -> None:
        os.write(self.fd, b"q")
        with suppress(OSError):  # the pty's way to say that the other end has closed
            while self.process.poll() is None:
                self.read(0.05)
        self.process.wait()
        os.close(self.fd)


def debugger(model: Path) -> Terminal:
    launch = "from patchstep.tui.cli import main; main()"
    return Terminal("-c", launch, str(model))


def slow_end(times: Iterable[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def report(what: str, ours: float, peer: float, peer_name: str = "bare app") -> None:
    times = f"{ours * 1000:7.1f} ms, {peer_name} {peer * 1000:5.1f} ms"
    print(f"{what:<42}{times:<34}{ours / peer:5.2f} ×", flush=True)


def report_keys(what: str, pairs: list[tuple[float, float]]) -> float:
    ours, bare = map(slow_end, zip(*pairs, strict=True))
    report(what, ours, bare)
    return ours


def write_deep_model(path: Path, nodes: int) -> None:
    """Blocks of four nodes, two of them equal, so that each block gives the passes a step."""
    import onnx

    lines = [
        f"a{k} = Tanh(x{k})\nb{k} = Tanh(x{k})\nc{k} = Mul(a{k}, b{k})\nx{k + 1} = Add(c{k}, x{k})"
        for k in range(nodes // 4)
    ]
    head = '<ir_version: 10, opset_import: ["" : 21]>\n'
    head += f"deep (float[N, 8] x0) => (float[N, 8] x{len(lines)})"
    onnx.save(onnx.parser.parse_model(head + " {\n" + "\n".join(lines) + "\n}"), path)


def measure(name: str, model: Path, keys: int, bare: Terminal) -> None:
    busy: list[tuple[float, float]] = []
    for attempt in range(1, MOST_RUNS + 1):  # a short run is over after a few keys
        terminal = debugger(model)
        while not (terminal.last or terminal.ended):
            terminal.read(600)
        while len(busy) < keys and not terminal.ended:
            busy.append((terminal.step(), bare.press("n")))
        if len(busy) == keys or attempt == MOST_RUNS:
            break
        terminal.close()
    if len(busy) > 1:
        report_keys(f"{name}: key, engine busy", busy)
    while not terminal.ended:
        terminal.read(600)
    for view, key in (("patch", "1"), ("graph", "3"), ("steps", "8")):
        terminal.show(key)
        pairs = [(terminal.step(), bare.press("n")) for _ in range(keys)]
        step = report_keys(f"{name}: key, {view} view", pairs)
        jumps = [terminal.jump(offset) for offset in range(20)]
        report(f"{name}: slowest jump, {view} view", max(jumps), step, "a key")
    terminal.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--nodes", type=int, default=20_000, help="of the generated model; 0: none")
    parser.add_argument("--keys", type=int, default=200)
    options = parser.parse_args()

    starts: list[tuple[float, float]] = []
    for _ in range(5):
        firsts: list[float] = []
        for start in (lambda: Terminal("-c", BARE_APP), lambda: debugger(options.model)):
            terminal = start()
            firsts.append(terminal.first_frame)
            terminal.close()
        starts.append((firsts[0], firsts[1]))
    bare_start, our_start = (statistics.median(each) for each in zip(*starts, strict=True))
    print(f"{COLUMNS}×{ROWS}; a key is the 95th percentile from key to frame")
    report(f"{options.model.name}: first frame", our_start, bare_start)

    bare = Terminal("-c", BARE_APP)
    measure(options.model.name, options.model, options.keys, bare)
    if options.nodes:
        with tempfile.TemporaryDirectory() as folder:
            write_deep_model(model := Path(folder) / "deep.onnx", options.nodes)
            measure(f"{options.nodes:,} nodes", model, options.keys, bare)
    bare.close()


if __name__ == "__main__":
    main()
