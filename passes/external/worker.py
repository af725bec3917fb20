"""The process in which a tool runs, so that its crash is not ours. It prints an event a line."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from .recording import Event, EventWriter
from .tools import TOOLS, record


def main(name: str, model: Path, folder: Path) -> None:
    with os.fdopen(os.dup(1), "w") as events:
        os.dup2(2, 1)  # whatever the tool prints, also from compiled code, goes to the log

        def emit(event: Event) -> None:
            print(json.dumps(asdict(event)), file=events, flush=True)

        tool = TOOLS[name]
        record(name, lambda: tool.run(model, folder), tool.watch, EventWriter(folder, emit))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
