"""Score `--against` on a folder of model pairs: the verdict, and who gets the blame.

    python benchmarks/rewrites.py FOLDER [--verbose]

Each subfolder holds `before.onnx`, `after.onnx` and `case.json`, whose `verdict` is "differs",
"lossy" or "same" and whose `guilty` and `innocent` list nodes of `before.onnx`. The step that moves
the outputs most must have a node of `costliest`, if that is given. The samples include those in
`inputs.npz` and, with `needs_witness`, those in `witness.npz`.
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
    wanted = {"differs": "broken", "lossy": "lossy", "same": "preserved"}[case["verdict"]]
    broken = [step for step in timeline.steps if step.verdict == "broken"]
    blamed = {name for step in broken for name in step.removed_names}
    if timeline.verdict != wanted:
        yield f"{timeline.verdict}, not {wanted}"
    elif case["guilty"] and not blamed.intersection(case["guilty"]):
        yield "no guilty node is blamed"
    if innocent := sorted(blamed.intersection(case["innocent"])):
        yield f"blames {', '.join(innocent)}"
    if costliest := case.get("costliest"):
        worst = max(timeline.steps, key=lambda step: step.output_error or 0, default=None)
        if not (worst and worst.output_error and set(costliest) & set(worst.removed_names)):
            yield "the costliest step is another"


def run(folder, case):
    files = [
        *folder.glob("inputs.npz"),
        *[folder / "witness.npz"] * case.get("needs_witness", False),
    ]
    inputs = tuple(dict(np.load(file)) for file in files)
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
