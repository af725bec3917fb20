"""What ten times the nodes cost, past start-up, and what a model of over 2 GB takes.

Usage: scaling.py [nodes] [weights]
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from debugger import debugger
from speed import BIN, header, measure, row

COUNTS = (20, 2_000, 20_000)  # the first stands for start-up
PREAMBLE = '<ir_version: 10, opset_import: ["" : 21]>\n'


def statements(shape, count, identities=True):
    """Blocks of four nodes, in a row or all reading the input, as (wire, op, operands)."""
    ends = []
    for k in range(count // 4):
        source = ends[-1] if ends and shape == "chain" else "x"
        yield f"a{k}", "Mul", [source, f"c{k}"]
        yield f"b{k}", "Tanh", [f"a{k}"]
        if identities:
            yield f"i{k}", "Identity", [f"b{k}"]
        yield f"d{k}", "Sub", [f"i{k}" if identities else f"b{k}", "x"]
        ends.append(f"d{k}")
    yield "y", "Concat", ends[-1:] if shape == "chain" else ends


def write_onnx(path, shape, count, identities=True):
    constants = ", ".join(f"float c{k} = {{{0.5 + k / 1e5}}}" for k in range(count // 4))
    body = "\n".join(
        f"{wire} = {op}{'<axis = 1>' * (op == 'Concat')}({', '.join(operands)})"
        for wire, op, operands in statements(shape, count, identities)
    )
    path.write_text(f"{PREAMBLE}g (float[N, 4] x) => (float[N, M] y) <{constants}> {{ {body} }}")


def write_nnef(path, shape, count):
    lines = [f"c{k} = {0.5 + k / 1e5};" for k in range(count // 4)]
    for wire, op, operands in statements(shape, count):
        listed = ", ".join(operands)
        name = {"Identity": "copy"}.get(op, op.lower())
        lines.append(f"{wire} = {name}({f'[{listed}], axis = 1' if op == 'Concat' else listed});")
    body = "\n".join(["x = external(shape = [3, 4]);", *lines])
    path.write_text(f"version 1.0;\ngraph g(x) -> (y) {{\n{body}\n}}")


def in_debugger(model):
    """Seconds until the screen has the last step, and the peak MB of its two processes."""
    start = time.perf_counter()
    with debugger(model) as terminal:
        terminal.await_end()
        seconds, screen = time.perf_counter() - start, terminal.process.pid
        engine = Path(f"/proc/{screen}/task/{screen}/children").read_text().split()
        statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in (screen, *engine))
    return seconds, sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) / 1024


def costs(shape, count):
    with tempfile.TemporaryDirectory() as folder:
        model, after, nnef = (Path(folder, n) for n in ("a.onnxtxt", "b.onnxtxt", "graph.nnef"))
        write_onnx(model, shape, count)
        write_onnx(after, shape, count, identities=False)
        write_nnef(nnef, shape, count)
        load = "import sys; from patchstep.graph import load; load(sys.argv[1])"
        return {
            "`run`": measure(BIN / "patchstep", "run", model),
            "`run --against`": measure(BIN / "patchstep", "run", model, "--against", after),
            "the debugger": in_debugger(model),
            "loading NNEF": measure(sys.executable, "-c", load, nnef),
        }


def nodes():
    header("past start-up", "2,000 nodes: s, MB", "20,000 nodes: s, MB", "time", "memory")
    for shape in ("chain", "fan-out"):
        start, small, large = (costs(shape, count) for count in COUNTS)
        for name, (seconds, memory) in start.items():
            few, many = (
                (each[name][0] - seconds, each[name][1] - memory) for each in (small, large)
            )
            ratios = (f"{b / a:.1f}×" for a, b in zip(few, many, strict=True))
            row(f"{name}, {shape}", *(f"{s:.1f}, {mb:.0f}" for s, mb in (few, many)), *ratios)


_HEAVY = """
import sys, numpy as np, onnx
layers = " ".join(f"m{k} = MatMul(h{k}, w{k}) h{k + 1} = Tanh(m{k})" for k in range(36))
text = "g (float[N, 4096] h0) => (float[N, 4096] h36) {" + layers + "}"
model = onnx.parser.parse_model(sys.argv[2] + text)
rng = np.random.default_rng(0)
for k in range(36):
    weights = (rng.random((4096, 4096), np.float32) - 0.5) / 18
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{k}"))
onnx.save(model, sys.argv[1], save_as_external_data=True)
"""


def weights():
    header("weights, MB", "`run -o`, s", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "heavy.onnx")
        subprocess.run([sys.executable, "-c", _HEAVY, model, PREAMBLE], check=True)
        seconds, memory = measure(BIN / "patchstep", "run", model, "-o", Path(folder, "out.onnx"))
    row(36 * 64, f"{seconds:.1f}", f"{memory:.0f}")


if __name__ == "__main__":
    tables = {each.__name__: each for each in (nodes, weights)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
