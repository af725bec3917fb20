"""The debugger's response times in a real pty, beside a bare Textual app that repaints it all.

The two get their keys in turn, so that whatever else the machine does weighs on both.

python benchmarks/debugger.py [MODEL.onnx] [--nodes 20000] [--layered] [--keys 60] [--views A,B]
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
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from patchstep.tui.debugger.views import VIEW_KEYS, VIEWS

COLUMNS, ROWS = 160, 48
RERUN_WITHIN = 15.0  # seconds: a large model is run once, however few keys that leaves time for
JUMPS = 10
MOVES_IN_A_ROW = 10  # of j, before as many of k
PAUSE = 0.02  # seconds before a key: over textual's frame time, so that it paints at once
NO_FRAME = 1.0  # seconds, after which a j or k is taken to have changed nothing
KEY_LIMIT, RUN_LIMIT = 30.0, 300.0  # seconds
FRAME_END = b"\x1b[?2026l"  # sent to a terminal that says it has synchronized output
HEADER = re.compile(rb"\x1b\[(?:1;1)?H[^\n]*?step (\d+)/(\d+)([^\n]*)")
ENDED = re.compile(rb"(preserved|lossy|\d broken|\d doubtful|unchecked|stopped|did not apply) \x1b")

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
    """A program in a pty. Every wait has a limit, and leaving the block ends the program."""

    def __init__(self, *arguments: str) -> None:
        self.fd, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # textual has its bytecode too
        self.ended = self.asking = False
        self.key = "n"
        self.frames = self.number = self.last = 0
        self._unfinished = b""  # a read may end anywhere in a frame
        self._start = time.perf_counter()
        self.process = subprocess.Popen(
            [sys.executable, *arguments], stdin=child, stdout=child, stderr=child, env=environment
        )
        os.close(child)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # the pty's way to say that the other end has closed
            os.write(self.fd, b"q")
            self.wait(lambda: False, 5)
        os.close(self.fd)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.process.kill()  # the engine ends itself once its screen is gone
        self.process.wait()

    def first_frame(self) -> float:
        self.expect(lambda: self.frames or HEADER.search(self._unfinished), "a first frame")
        return time.perf_counter() - self._start

    def _read(self, timeout: float) -> None:
        if not select.select([self.fd], [], [], timeout)[0]:
            return
        data = os.read(self.fd, 1 << 16)
        if b"\x1b[?2026$p" in data:
            os.write(self.fd, b"\x1b[?2026;2$y")
        *frames, self._unfinished = (self._unfinished + data).split(FRAME_END)
        for frame in frames:
            self.frames += 1
            self.asking = b"Asking the engine" in frame
            for number, last, rest in HEADER.findall(frame):
                self.number, self.last = int(number), int(last)
                self.ended |= bool(ENDED.search(rest))

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        end = time.perf_counter() + seconds
        while not condition():
            if (left := end - time.perf_counter()) <= 0:
                return False
            self._read(left)
        return True

    def expect(self, condition: Callable[[], object], what: str, limit: float = KEY_LIMIT) -> None:
        if not self.wait(condition, limit):
            raise TimeoutError(f"{limit:g} s without {what}, at step {self.number}/{self.last}")

    def await_end(self) -> None:
        self.expect(lambda: self.ended, "the end of the run", RUN_LIMIT)

    def idle(self, seconds: float) -> None:
        self.wait(lambda: False, seconds)

    def press(self, key: str) -> float:
        """Seconds from the key to the end of the first frame that shows another step."""
        self.idle(PAUSE)
        number, start = self.number, time.perf_counter()
        os.write(self.fd, key.encode())
        self.expect(lambda: self.number != number, f"another step after the key {key!r}")
        return time.perf_counter() - start

    def move(self, key: str) -> float | None:
        """Seconds from the key to the end of the next frame, if there is one."""
        self.wait(lambda: not self.asking, NO_FRAME)  # the answer's frame is not the key's
        self.idle(PAUSE)
        frames, start = self.frames, time.perf_counter()
        os.write(self.fd, key.encode())
        painted = self.wait(lambda: self.frames > frames, NO_FRAME)
        return time.perf_counter() - start if painted else None

    def step(self) -> float:
        """Forward, and back from the end."""
        self.key = "n" if self.number == 0 else "p" if self.number == self.last else self.key
        return self.press(self.key)

    def jump(self, offset: int) -> float:
        """Click on the header's track, in the half of the run that is not the current one."""
        column = 100 - offset if self.number < self.last / 2 else 42 + offset
        return self.press(f"\x1b[<0;{column};1M\x1b[<0;{column};1m")

    def show(self, view: str) -> float | None:
        return self.move(VIEW_KEYS[view])


def debugger(model: Path, *options: str) -> Terminal:
    launch = "from patchstep.tui.cli import main; main()"
    return Terminal("-c", launch, str(model), *options)


def slow_end(times: Iterable[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def report(what: str, ours: float, peer: float, peer_name: str = "bare app") -> None:
    times = f"{ours * 1000:7.1f} ms, {peer_name} {peer * 1000:5.1f} ms"
    print(f"{what:<52}{times:<34}{ours / peer:5.2f} ×", flush=True)


def report_keys(what: str, pairs: list[tuple[float, float]]) -> float:
    ours, bare = map(slow_end, zip(*pairs, strict=True))
    report(what, ours, bare)
    return ours


def write_deep_model(path: Path, nodes: int, layered: bool = False) -> None:
    """Blocks with two equal nodes each, so that each block gives the passes a step.

    A plain block has four nodes without names. A layer has ten, with scopes and its own weights.
    """
    import numpy as np
    import onnx

    blocks = range(nodes // (10 if layered else 4))
    lines = map(_layer if layered else _plain_block, blocks)
    head = '<ir_version: 10, opset_import: ["" : 21]>\n'
    head += f"deep (float[N, 8] x0) => (float[N, 8] x{len(blocks)})"
    model = onnx.parser.parse_model(head + " {\n" + "\n".join(lines) + "\n}")
    rng = np.random.default_rng(0)
    shapes = {"up.weight": (8, 16), "up.bias": (16,), "down.weight": (16, 8), "down.bias": (8,)}
    for k in blocks if layered else ():
        for name, shape in shapes.items():
            weight = rng.normal(0, 0.05, shape).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"{k}.{name}"))
    onnx.save(model, path)


def _plain_block(k: int) -> str:
    return f"a{k} = Tanh(x{k}) b{k} = Tanh(x{k}) c{k} = Mul(a{k}, b{k}) x{k + 1} = Add(c{k}, x{k})"


def _layer(k: int) -> str:
    scope = f"/stages.{k // 50}/layers.{k % 50}"
    return f"""
        ["{scope}/norm/Softsign"] a{k} = Softsign(x{k})
        ["{scope}/mlp/up/MatMul"] b{k} = MatMul(a{k}, "{k}.up.weight")
        ["{scope}/mlp/up/Add"] c{k} = Add(b{k}, "{k}.up.bias")
        ["{scope}/mlp/gate/Tanh"] d{k} = Tanh(c{k})
        ["{scope}/mlp/gate/Tanh_1"] e{k} = Tanh(c{k})
        ["{scope}/mlp/gate/Mul"] f{k} = Mul(d{k}, e{k})
        ["{scope}/mlp/down/MatMul"] g{k} = MatMul(f{k}, "{k}.down.weight")
        ["{scope}/mlp/down/Add"] h{k} = Add(g{k}, "{k}.down.bias")
        ["{scope}/mlp/Relu"] i{k} = Relu(h{k})
        ["{scope}/Add"] x{k + 1} = Add(i{k}, x{k})"""


def measure_start(model: Path) -> None:
    times: list[float] = []
    for start in (lambda: debugger(model), lambda: Terminal("-c", BARE_APP)) * 5:
        with start() as terminal:
            times.append(terminal.first_frame())
    report(
        f"{model.name}: first frame", statistics.median(times[::2]), statistics.median(times[1::2])
    )


def measure(
    name: str, model: Path, keys: int, views: list[str], bare: Terminal, *options: str
) -> None:
    views = [view for view in views if view != "cost" or options]  # only a conversion has one
    busy: list[tuple[float, float]] = []
    deadline = time.perf_counter() + RERUN_WITHIN
    while True:  # a short run is over after a few keys
        with debugger(model, *options) as terminal:
            busy += _keys_while_busy(terminal, bare, keys - len(busy))
            if len(busy) < keys and time.perf_counter() < deadline:
                continue
            if len(busy) > 1:
                report_keys(f"{name}: key, engine busy", busy)
            terminal.await_end()
            for view in views if terminal.last else ():
                _measure_view(f"{name}, {view}", view, terminal, bare, keys)
            return


def _keys_while_busy(terminal: Terminal, bare: Terminal, most: int) -> list[tuple[float, float]]:
    terminal.expect(lambda: terminal.last or terminal.ended, "a first step", RUN_LIMIT)
    pairs: list[tuple[float, float]] = []
    while len(pairs) < most and not terminal.ended:
        pairs.append((terminal.step(), bare.press("n")))
    return pairs


def _measure_view(name: str, view: str, terminal: Terminal, bare: Terminal, keys: int) -> None:
    opening = terminal.show(view)
    step = report_keys(f"{name}: step", [(terminal.step(), bare.press("n")) for _ in range(keys)])
    moves: list[tuple[float, float]] = []
    key, in_a_row = "j", 0
    while len(moves) < keys:
        if seconds := terminal.move(key):
            moves.append((seconds, bare.press("n")))
            in_a_row += 1
        elif key == "k" and not in_a_row:
            break  # the view has nothing to move
        if not seconds or in_a_row == MOVES_IN_A_ROW or len(moves) == keys // 2:
            key, in_a_row = "k" if key == "j" else "j", 0
    if len(moves) > 1:
        report_keys(f"{name}: j and k", moves)
    if opening:
        report(f"{name}: opening it", opening, step, "a key")
    report(f"{name}: slowest jump", max(map(terminal.jump, range(JUMPS))), step, "a key")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--against", help="a conversion of the model, for the Cost view")
    parser.add_argument("--nodes", type=int, default=20_000, help="of the generated model; 0: none")
    parser.add_argument("--layered", action="store_true", help="give it scopes and weights")
    parser.add_argument("--keys", type=int, default=60, help="for each figure")
    parser.add_argument("--views", type=lambda text: text.split(","), default=list(VIEWS))
    options = parser.parse_args()
    if options.keys < 2 or not set(options.views) <= set(VIEWS):
        parser.error(f"give at least 2 keys, and views among {', '.join(VIEWS)}")

    print(f"{COLUMNS}×{ROWS}; a key is the 95th percentile from key to frame")
    if options.model:
        measure_start(options.model)
    with Terminal("-c", BARE_APP) as bare, tempfile.TemporaryDirectory() as folder:
        bare.first_frame()
        against = ["--against", options.against] if options.against else []
        if options.model:
            measure(options.model.name, options.model, options.keys, options.views, bare, *against)
        if options.nodes:
            write_deep_model(model := Path(folder) / "deep.onnx", options.nodes, options.layered)
            measure(f"{options.nodes:,} nodes", model, options.keys, options.views, bare)


if __name__ == "__main__":
    main()
