"""How many planted faults does the checker blame on the right step, and does it ever cry wolf?

    python benchmarks/mutations.py [--seeds N] [--per-model N] [MODEL.onnx ...]

Each fault is played between correct rewrites. onnxruntime decides what counts as a fault: it must
see the difference on the checker's witness, or else on one of its own inputs.
"""

import argparse
import itertools
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from mutants import oracle
from mutants.faults import FAULTS, New, harmless_rewrite
from mutants.graphs import TEXTS, small_model
from onnx import helper, numpy_helper
from rich.console import Console
from rich.table import Table

from patchstep.graph import FactError, Graph, Node, Patch, Wire, load
from patchstep.graph.formats.onnx.op import OnnxOp
from patchstep.passes import Origin, Sampling, Step, Timeline
from patchstep.passes.pipeline import DEFAULT, run_passes

SEEN = 1e-4  # a difference that counts as a fault when the checker found none
CONFIRMED = 1e-7  # a difference that bears out the checker's witness
COLUMNS = ("caught", "missed", "wrong step", "false alarm", "no effect")


def as_patch(node: Node, replacement: New) -> Patch:
    patch = Patch(node.name)
    patch.forced = True

    def wired(part) -> Wire:
        if not isinstance(part, New):
            return part if isinstance(part, Wire) else patch.const(part)
        op = OnnxOp(part.op_type, part.attributes, node.op.opset)
        if part.op_type == node.op.label == "Loop":
            op = node.op
        return patch.add(op, *map(wired, part.inputs))

    return patch.shunt(node.output, wired(replacement))


def as_model(model: onnx.ModelProto, node: Node, replacement: New) -> onnx.ModelProto:
    mutant = onnx.ModelProto()
    mutant.CopyFrom(model)
    del mutant.graph.value_info[:]
    for output in mutant.graph.output:
        output.type.tensor_type.ClearField("shape")
    nodes = mutant.graph.node
    place = next(k for k, each in enumerate(nodes) if node.output.name in each.output)
    old, added, names = nodes.pop(place), [], (f"planted_{k}" for k in itertools.count())

    def written(part, name: str = "") -> str:
        if isinstance(part, Wire):
            return part.name
        name = name or next(names)
        if not isinstance(part, New):
            mutant.graph.initializer.append(numpy_helper.from_array(np.asarray(part), name))
        elif part.op_type == "Loop":
            old.input[0] = written(part.inputs[0])
            added.append(old)
        else:
            inputs = list(map(written, part.inputs))
            added.append(helper.make_node(part.op_type, inputs, [name], **part.attributes))
        return name

    written(replacement, node.output.name)
    for offset, each in enumerate(added):
        nodes.insert(place + offset, each)
    return mutant


def sites(graph: Graph) -> list[Node]:
    plain = (node for node in graph.nodes if node.is_operation and len(node.outputs) == 1)
    return [node for node in plain if not node.op.absent_inputs and node.op.label != "If"]


def rewrite_harmlessly(timeline: Timeline, names: list[str]) -> None:
    for node in [node for node in timeline.graph.nodes if node.name in names]:
        if node.output.fact.known and (replacement := harmless_rewrite(node)):
            timeline.commit(Origin("harmless", "harmless"), as_patch(node, replacement))


def play(graph: Graph, name: str, kind: str, seed: int) -> tuple[Step, list[Step]]:
    """The faulty step, and all steps."""
    timeline = Timeline(graph.copy(), Sampling(seed=seed))
    others = [node.name for node in sites(graph) if node.name != name and harmless_rewrite(node)]
    others = list(np.random.default_rng(seed).permutation(others)[:4])
    rewrite_harmlessly(timeline, others[:2])
    node = timeline.graph.node(name)
    patch = as_patch(node, FAULTS[kind](node, np.random.default_rng(seed)))
    step = timeline.commit(Origin("fault", kind), patch)
    rewrite_harmlessly(timeline, others[2:])
    timeline.end_pass()
    return step, timeline.steps


def outcomes(
    model: onnx.ModelProto, seed: int, limit: int | None
) -> Iterator[tuple[str, str, str]]:
    """For each fault: its kind, its node and what came of it."""
    graph, original = load(model), oracle.session(model)
    rng = np.random.default_rng(seed)
    by_kind = [
        [(kind, node) for node in rng.permutation(sites(graph)) if plant(node, rng)]
        for kind, plant in FAULTS.items()
    ]
    turns = itertools.zip_longest(*(nodes[:3] for nodes in by_kind))
    for kind, node in itertools.islice(filter(None, itertools.chain(*turns)), limit):
        replacement = FAULTS[kind](node, np.random.default_rng(seed))
        mutant = oracle.session(as_model(model, node, replacement))
        try:
            step, steps = play(graph, node.name, kind, seed) if mutant else (None, [])
        except FactError:
            continue  # not even a valid node
        if step is None:
            continue
        if any(each.verdict == "broken" for each in steps if each is not step):
            outcome = "wrong step"
        elif witness := step.judgement.witness:
            real = oracle.differ(original, mutant, witness.inputs, CONFIRMED)
            outcome = "caught" if real else "false alarm"
        else:
            feeds = oracle.search(model, thorough=limit is None)
            real = any(oracle.differ(original, mutant, each, SEEN) for each in feeds)
            outcome = "missed" if real else "no effect"
        yield kind, node.name, outcome


def unmutated_steps(model: onnx.ModelProto, seed: int) -> list[Step]:
    """Every correct rewrite that fits, and then the built-in passes."""
    timeline = Timeline(load(model), Sampling(seed=seed))
    rewrite_harmlessly(timeline, [node.name for node in sites(timeline.graph)])
    timeline.end_pass()
    run_passes(timeline, [DEFAULT])
    return timeline.steps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=2, help="for each small model")
    parser.add_argument("--per-model", type=int, default=25, help="faults in each real model")
    options = parser.parse_args()
    small = (
        (small_model(text, seed), seed, None) for seed in range(options.seeds) for text in TEXTS
    )
    real = ((onnx.load(path), 0, options.per_model) for path in options.models)
    console = Console(width=100)
    warnings.simplefilter("ignore", RuntimeWarning)  # onnx.reference overflows aloud
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    correct_steps = alarms = 0
    for model, seed, limit in itertools.chain(small, real):
        place = f"{model.graph.name}, seed {seed}"
        for step in unmutated_steps(model, seed):
            correct_steps += 1
            if step.verdict in ("broken", "unchecked"):
                alarms += 1
                console.print(f"{place}: {step.origin.rule}: {step.judgement.reason}", markup=False)
        for kind, name, outcome in outcomes(model, seed, limit):
            for row in (kind, "small graphs" if limit is None else "real models", "all"):
                counts[row][outcome] += 1
            if outcome not in ("caught", "no effect"):
                console.print(f"{place}: {outcome}: {kind} at {name}", markup=False)
    table = Table("fault", *COLUMNS)
    for row in (*FAULTS, "small graphs", "real models", "all"):
        table.add_row(row, *(str(counts[row][column]) for column in COLUMNS))
    console.print(table)
    total = counts["all"]
    share = total["caught"] / (total["caught"] + total["missed"] + total["wrong step"])
    console.print(f"{share:.1%} caught; {alarms} alarms in {correct_steps} unmutated steps")
    return int(share < 0.99 or alarms + total["false alarm"] > 0)


if __name__ == "__main__":
    sys.exit(main())
