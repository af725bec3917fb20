"""ONNX's node test cases, as loaded and after the checked passes.

    python benchmarks/conformance.py [PATTERN]

Fails if fewer than 98% give their expected values both ways, or if a step is called broken.
"""

import re
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.node_cases import node_cases, outcome


def main(pattern: str = "") -> int:
    cases = [case for case in node_cases() if re.search(pattern, case.name)]
    counts: Counter[str] = Counter()
    for case in cases:
        verdict, loaded, optimized = outcome(case)
        counts.update({verdict: 1, "loaded": not loaded, "both": not loaded and not optimized})
        if loaded or optimized or verdict != "preserved":
            fault = f"as loaded: {loaded}" if loaded else optimized and f"optimized: {optimized}"
            print(f"{case.name}: {verdict}; {fault or 'values right'}"[:200], flush=True)
    print(
        f"{len(cases)} cases: {counts['loaded']} right as loaded, {counts['both']} also optimized"
    )
    print(", ".join(f"{counts[each]} {each}" for each in ("preserved", "unchecked", "broken")))
    return int(counts["both"] < 0.98 * len(cases) or counts["broken"] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
