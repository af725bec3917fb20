"""What a minute of fuzzing finds in each released optimizer, and how much onnxruntime confirms.

    python benchmarks/tool_findings.py FOLDER [--seconds N] [--seed N] [TOOL ...]

Wrong values and invalid results count as confirmed if the finding's `repro.py` shows them.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from patchstep.tui.with_option import TOOLS

PATCHSTEP = Path(sys.executable).with_name("patchstep")
CHECKER = "onnxruntime sees no difference"  # so only onnx.checker has an objection


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tools", nargs="*", default=TOOLS)
    parser.add_argument("--seconds", default="60")
    parser.add_argument("--seed", default="0")
    options, counts = parser.parse_intermixed_args(), Counter()
    for tool in options.tools:
        command = [PATCHSTEP, "fuzz", "--with", tool, "--json", "-o", options.folder / tool]
        command += ["--seconds", options.seconds, "--seed", options.seed]
        run = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
        print(f"{run['subject']}: {run['count']:,} models in {run['seconds']:.0f} s", flush=True)
        for each in run["findings"]:
            folder, told = Path(each["folder"]), each["reason"]
            counts[each["kind"]] += 1
            counts["of more than 6 nodes"] += each["nodes"] > 6
            if (script := folder / "repro.py").exists():
                shown = subprocess.run([sys.executable, script], capture_output=True, text=True)
                confirmed = shown.returncode == 1 and shown.stdout and CHECKER not in shown.stdout
                counts[word := "confirmed" if confirmed else "NOT confirmed"] += 1
                told = f"{word}: {' '.join((shown.stdout or shown.stderr).split())}"
            print(f"  {folder.name}, {each['nodes']} nodes, {each['models']} models: {told:.150}")
    print(", ".join(f"{count} {name}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
