"""The fuzzer turned on Patchstep, with onnxruntime as the judge.

    python benchmarks/soundness.py [--count N] [--seed N] [--jobs N] [--with TOOL] [-o DIR]

Each graph goes through the built-in passes and the writer. Any step that is not cleared is a
finding. So is a graph on which onnxruntime contradicts the evaluator, or gives other outputs for
the written file. With a tool, the same is asked of each of its results that we call preserved.
"""

import argparse
import os
import sys
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.append(str(Path(__file__).parents[1] / "tests"))

from patchstep.passes.external.repeating import loaded_tool
from patchstep.passes.fuzz import Campaign
from patchstep.passes.fuzz.folders import write_finding
from patchstep.passes.pipeline import DEFAULT
from support.judge import JUDGED, JudgedOptimizer, JudgedPasses


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--with", dest="tool")
    parser.add_argument("-o", dest="output", type=Path)
    options = parser.parse_args()
    subject = (
        JudgedOptimizer(loaded_tool(options.tool)) if options.tool else JudgedPasses([DEFAULT])
    )
    campaign = Campaign(subject, count=options.count, seed=options.seed, jobs=options.jobs)
    for each in campaign.run():
        folder = options.output and write_finding(each, options.output, subject.name)
        print(f"graph {each.case + 1}: {each.kind} in {each.culprit}: {each.fault.reason:.200}")
        print(f"  {folder}" if folder else "", flush=True)
    for each in campaign.findings:
        print(f"{each.cases:6} {each.kind} in {each.culprit}")
    judged = campaign.rewrites.pop(JUDGED, 0)
    print(f"{campaign.cases:,} graphs in {campaign.seconds:.0f} s, {judged:,} of them {JUDGED}")
    print(f"{campaign.rewrites.total():,} steps; rarest: {campaign.rewrites.most_common()[:-4:-1]}")
    print(f"never fired: {', '.join(campaign.idle_rules) or 'none'}")
    return bool(campaign.findings or campaign.idle_rules)


if __name__ == "__main__":
    sys.exit(main())
