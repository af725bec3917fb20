"""Score `--against` on a folder of model pairs: the verdict, and who gets the blame.

    python benchmarks/rewrites.py FOLDER [--verbose]

Each subfolder holds `before.onnx`, `after.onnx` and `case.json`, whose `verdict` is "differs" or
"same" and whose `guilty` and `innocent` list nodes of `before.onnx`. With `needs_witness`, the
inputs in `witness.npz` are added to the samples.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from patchstep.graph import load
from patchstep.passes import Sampling, Timeline
from patchstep.passes.against import replay


def complaints(timeline, case):
    wanted = "broken" if case["verdict"] == "differs" else "preserved"
    broken = [step for step in timeline.steps if step.verdict == "broken"]
    blamed = {name for step in broken for name in step.removed_names}
    if timeline.verdict != wanted:
        yield f"{timeline.verdict}, not {wanted}"
    elif case["guilty"] and not blamed.intersection(case["guilty"]):
        yield "no guilty node is blamed"
    if innocent := sorted(blamed.intersection(case["innocent"])):
        yield f"blames {', '.join(innocent)}"


def run(folder, case):
    inputs = (dict(np.load(folder / "witness.npz")),) if case.get("needs_witness") else ()
    timeline = Timeline(load(folder / "before.onnx"), Sampling(inputs=inputs))
    replay(timeline, folder / "after.onnx")
    return timeline


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--verbose", action="store_true", help="list every step")
    arguments = parser.parse_args()
    cases = sorted(arguments.folder.glob("*/case.json"))
    if not cases:
        parser.error(f"no subfolder of {arguments.folder} holds a case.json")
    right = 0
    for path in cases:
        case = json.loads(path.read_text())
        timeline = run(path.parent, case)
        found = list(complaints(timeline, case))
        right += not found
        print(f"{'WRONG' if found else 'right'}  {path.parent.name}  {'; '.join(found)}".rstrip())
        for step in timeline.steps if arguments.verbose else ():
            print(f"       {step.verdict:9} {step.explanation}")
    print(f"{right} of {len(cases)} right")
    return int(right < len(cases))


if __name__ == "__main__":
    sys.exit(main())
