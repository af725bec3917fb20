"""Times Patchstep beside its peers, in one run, and prints the tables of docs/benchmarks.md.

Usage: speed.py [run] [evaluate] [locate] [written]
"""

import compileall
import importlib.util
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from real_models import NAMES, faulty_minilm, inputs_for, path_of

BIN = Path(sys.executable).parent
REPEATS = 3
PEERS = {
    "onnxslim": "import onnxslim; onnxslim.slim(sys.argv[1])",
    "onnxsim": "import onnxsim; onnxsim.simplify(sys.argv[1])",
    "onnxscript": "import onnx_ir as i, onnxscript.optimizer as o; o.optimize(i.load(sys.argv[1]))",
}


def measure(*command, status=0):
    """Median seconds and peak MB of the whole process. A slow one runs only once."""
    runs = []
    while len(runs) < REPEATS and sum(seconds for seconds, _ in runs) < 15:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, ending, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(ending)
        if process.returncode != status:
            sys.exit(f"status {process.returncode} from {command}")
        runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return statistics.median_high(runs)


def best_times(*calls):
    """Each call's best time. They take turns, with a pause for the other's threads to sleep."""
    times = [math.inf] * len(calls)
    for _ in range(4):
        for place, call in enumerate(calls):
            time.sleep(0.3)
            for _ in range(2):
                start = time.perf_counter()
                call()
                times[place] = min(times[place], time.perf_counter() - start)
    return times


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def session(path, optimize):
    import onnxruntime as ort

    options = ort.SessionOptions()
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options)


def run():
    header("seconds, peak MB", "checked", "`--no-check`", *PEERS)
    ratios = []
    for name in NAMES:
        path = path_of(name)
        ours = [measure(BIN / "patchstep", "run", path, *flag) for flag in ([], ["--no-check"])]
        peers = [measure(sys.executable, "-c", f"import sys; {c}", path) for c in PEERS.values()]
        row(name, *(f"{seconds:.1f}, {memory:.0f}" for seconds, memory in ours + peers))
        ratios.append([seconds / peers[0][0] for seconds, _ in ours + peers])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    row("time over onnxslim's, geometric mean", *(f"{mean:.2f}" for mean in means))


def evaluate():
    from patchstep.graph import evaluate, load

    header("model", "`evaluate`, ms", "onnxruntime, ms", "ratio")
    for name in ("minilm", "distilgpt2", "resnet50"):
        graph, peer = load(path_of(name)), session(path_of(name), optimize=False)
        inputs = inputs_for(name, 1 if name == "resnet50" else 2, 128)
        ours, theirs = best_times(
            lambda graph=graph, inputs=inputs: evaluate(graph, inputs),
            lambda peer=peer, inputs=inputs: peer.run(None, inputs),
        )
        row(name, f"{ours * 1e3:.0f}", f"{theirs * 1e3:.0f}", f"{ours / theirs:.2f}")


def written():
    header("in onnxruntime", "written, ms", "original, ms", "ratio")
    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out.onnx")
            command = [BIN / "patchstep", "run", path_of(name), "--no-check", "-o", out]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            sessions = [session(path, optimize=True) for path in (out, path_of(name))]
        inputs = inputs_for(name, 2 if name in ("minilm", "distilgpt2") else 1, 128)
        new, old = best_times(*(lambda s=s, inputs=inputs: s.run(None, inputs) for s in sessions))
        row(name, f"{new * 1e3:.0f}", f"{old * 1e3:.0f}", f"{new / old:.2f}")


def locate():
    header("finding a wrong scale in MiniLM", "`--against`, s", "Polygraphy, s", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        good, bad = path_of("minilm"), faulty_minilm()
        ours, _ = measure(BIN / "patchstep", "run", good, "--against", bad, status=1)
        inputs, outputs = Path(folder, "inputs.json"), Path(folder, "outputs.json")
        shapes = [f"{name}:[1,16]" for name in inputs_for("minilm", 1, 1)]
        peer = [BIN / "polygraphy", "run", "--onnxrt", "--onnx-outputs", "mark", "all"]
        save = ["--input-shapes", *shapes, "--save-inputs", inputs, "--save-outputs", outputs]
        load = ["--load-inputs", inputs, "--load-outputs", outputs]
        theirs = (
            measure(*peer, *save, "--", good)[0] + measure(*peer, *load, "--", bad, status=1)[0]
        )
    row("whole process", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    for package in ("patchstep.graph", "patchstep.passes", "patchstep.tui"):
        compileall.compile_dir(Path(importlib.util.find_spec(package).origin).parent, quiet=1)
    # Whole processes first: a child's peak memory counts from what this process holds.
    tables = {each.__name__: each for each in (run, locate, evaluate, written)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
