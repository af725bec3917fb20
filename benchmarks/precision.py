"""Conversions to float16 and int8: what `run` finds and costs, beside two other tools.

    python benchmarks/precision.py [PAIR ...]

The pairs are made by onnxruntime's converters, and kept in .models/precision/. Each remedy is given
back to its converter, and that model is run in onnxruntime and in Patchstep's evaluator, since the
CPU provider computes float16 ops in float32 and so hides overflows. Times are CPU seconds of whole
processes. Polygraphy is measured if it is installed.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import real_models

FOLDER = real_models.FOLDER / "precision"
PAIRS = {  # the model, the converter, and a tolerance
    "minilm-float16": ("minilm", "float16", 0.01),
    "t5-float16": ("t5-encoder", "float16", 0.01),
    "minilm-int8": ("minilm", "dynamic", 0.1),
    "resnet50-int8": ("resnet50", "static", 0.05),
}
_SENTENCES = [
    "The committee met on Tuesday to discuss the new budget for the city library.",
    "Rain is expected later this week.",
]
_TOKENIZERS = {"minilm": "Xenova/all-MiniLM-L6-v2", "t5-encoder": "google-t5/t5-small"}


def inputs_of(model):
    if model not in _TOKENIZERS:
        return real_models.inputs_for(model, 1, 0)
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(_TOKENIZERS[model])
    options = {"padding": True, "return_token_type_ids": model == "minilm"}
    return {name: np.int64(ids) for name, ids in tokenizer(_SENTENCES, **options).items()}


def convert(pair, path, precise=()):
    import onnx
    from onnxruntime import quantization
    from onnxruntime.transformers.onnx_model import OnnxModel

    model, converter, _ = PAIRS[pair]
    source, precise = onnx.load(real_models.path_of(model)), list(precise)
    if converter == "float16":
        # Unlike the function of that name, the method drops the casts between two blocked nodes.
        wrapped = OnnxModel(source)
        wrapped.convert_float_to_float16(False, keep_io_types=True, node_block_list=precise)
        wrapped.topological_sort()
        onnx.save(wrapped.model, path)
    elif converter == "dynamic":
        quantization.quantize_dynamic(source, path, nodes_to_exclude=precise)
    else:
        quantization.quantize_static(source, path, _reader(pair), nodes_to_exclude=precise)


def _reader(pair):
    from onnxruntime.quantization import CalibrationDataReader

    samples = [dict(np.load(FOLDER / f"{pair}.npz"))]

    class Samples(CalibrationDataReader):
        def get_next(self):
            return samples.pop() if samples else None

    return Samples()


def make(pair):
    FOLDER.mkdir(parents=True, exist_ok=True)
    np.savez(FOLDER / f"{pair}.npz", **inputs_of(PAIRS[pair][0]))
    convert(pair, FOLDER / f"{pair}.onnx")


def confirm(pair, *precise):
    """Prints the remedy's error in onnxruntime, and in our evaluator."""
    import onnxruntime

    from patchstep import evaluate

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    inputs = dict(np.load(FOLDER / f"{pair}.npz"))
    with tempfile.TemporaryDirectory() as scratch:
        convert(pair, mixed := Path(scratch, "mixed.onnx"), precise)
        paths = real_models.path_of(PAIRS[pair][0]), mixed
        (before, *_), (after, *_) = (
            onnxruntime.InferenceSession(path, options).run(None, inputs) for path in paths
        )
        ours = next(iter(evaluate(mixed, inputs).values()))
    errors = (np.linalg.norm(each - before) / np.linalg.norm(before) for each in (after, ours))
    print("{:.3g} in onnxruntime, {:.3g} in the evaluator".format(*errors))


def qdq_loss_debug(pair):
    """Prints the activation with the worst ratio of signal to noise, and how many it compares."""
    from onnxruntime.quantization import qdq_loss_debug as debug

    found = []
    with tempfile.TemporaryDirectory() as scratch:
        for k, path in enumerate((FOLDER / f"{pair}.onnx", real_models.path_of(PAIRS[pair][0]))):
            debug.modify_model_output_intermediate_tensors(path, saved := f"{scratch}/{k}.onnx")
            found.append(debug.collect_activations(saved, _reader(pair)))
    errors = debug.compute_activation_error(debug.create_activation_matching(*found))
    own = {name: each["qdq_err"] for name, each in errors.items()}
    worst = min(own, key=own.get, default=None)
    print(f"{len(own)} activations" + (f", worst {worst} at {own[worst]:.1f} dB" if own else ""))


def polygraphy(pair):
    """Prints the first tensor that `run --validate --onnx-outputs mark all` refuses."""
    from polygraphy.json import save_json

    with tempfile.TemporaryDirectory() as scratch:
        save_json([dict(np.load(FOLDER / f"{pair}.npz"))], inputs := f"{scratch}/inputs.json")
        tool = [sys.executable, "-c", "from polygraphy.tools import main; main()", "run"]
        options = ["--onnxrt", "--validate", "--onnx-outputs", "mark", "all"]
        command = [*tool, FOLDER / f"{pair}.onnx", *options, "--load-inputs", inputs]
        lines = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    refused = [line.split(": ")[-1] for line in lines.splitlines() if "Errors detected" in line]
    print(f"refuses {refused[0]}" if refused else "passes" if "PASSED" in lines else "fails")


def measured(*command):
    """What a process prints, its CPU seconds and its peak MB."""
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(command, stdout=printed)
        _, _, usage = os.wait4(process.pid, 0)
        printed.seek(0)
        return printed.read().strip(), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def apart(job, *arguments):
    """In a process of its own, since a child's peak memory starts from that of its parent."""
    return measured(sys.executable, __file__, "--job", job.__name__, *arguments)


def report(pair):
    model, converter, tolerance = PAIRS[pair]
    after = FOLDER / f"{pair}.onnx"
    if not after.exists():
        apart(make, pair)
    run = [Path(sys.executable).with_name("patchstep"), "run", real_models.path_of(model)]
    _, clean, _ = measured(*run)
    options = ["--inputs", FOLDER / f"{pair}.npz", "--tolerance", str(tolerance), "--json"]
    text, seconds, memory = measured(*run, "--against", after, *options)
    data = json.loads(text)
    steps = [step for step in data["steps"] if step["loss"]]
    error = max(each["error"] or np.inf for each in data["outputs"].values())
    print(f"{pair}: {data['verdict']}, error {error:.3g}")
    print(f"  patchstep       {seconds:5.1f} s {memory:5.0f} MB  {seconds / clean:.1f} clean runs")
    if first := next((x["loss"] for x in steps if x["loss"]["overflow"]), None):
        print(f"    {first['node']}: {first['overflow']}")
    else:
        worst = max(steps, key=lambda step: step["output_error"] or 0)
        print(f"    {worst['loss']['node']} alone costs {worst['output_error']:.3g}")
    if (remedy := data["remedy"]) and remedy["found"]:
        errors = apart(confirm, pair, *remedy["nodes"])[0]
        print(f"    {len(remedy['nodes'])} nodes kept precise for {tolerance}: {errors}")
    others = [polygraphy] * bool(find_spec("polygraphy")) + [qdq_loss_debug] * (
        converter != "float16"
    )
    for tool in others:
        text, seconds, memory = apart(tool, pair)
        print(f"  {tool.__name__:15} {seconds:5.1f} s {memory:5.0f} MB  {text}")


def main():
    jobs = {job.__name__: job for job in (make, confirm, qdq_loss_debug, polygraphy)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pairs", nargs="*", metavar="PAIR", help=", ".join(PAIRS))
    parser.add_argument("--job", choices=jobs, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.job:
        jobs[arguments.job](*arguments.pairs)
        return
    if unknown := set(arguments.pairs) - set(PAIRS):
        parser.error(f"there is no pair {min(unknown)}")
    for pair in arguments.pairs or PAIRS:
        report(pair)


if __name__ == "__main__":
    main()
