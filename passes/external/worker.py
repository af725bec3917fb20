"""The process in which a tool runs, so that its crash is not ours.

Its arguments are the model, a scratch folder, the tool's name and, for a user's optimizer, the file
that has this name. It prints a line for each event, and one at last that says how it ended.
"""

import faulthandler
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from ...graph import InputError
from ...graph.formats.onnx.external_data import whole_model
from ..breakpoints import stopping_at_breakpoints
from .optimizers import own_traceback, read_optimizer
from .recording import EventWriter
from .tools import TOOLS, record


def main(model: Path, folder: Path, name: str, file: str = "") -> None:
    with os.fdopen(os.dup(1), "w") as events:
        os.dup2(2, 1)  # whatever the tool prints, also from compiled code, goes to the log
        faulthandler.enable()

        def emit(**message: object) -> None:
            print(json.dumps(message), file=events, flush=True)

        recorder = EventWriter(folder, lambda event: emit(event=asdict(event)))
        try:
            with stopping_at_breakpoints():
                if file:
                    own = read_optimizer(Path(file), name)
                    record(name, lambda: own.run(whole_model(model)), own.watch, recorder)
                else:
                    tool = TOOLS[name]
                    record(name, lambda: tool.run(model, folder), tool.watch, recorder)
        except InputError as error:
            emit(refusal=str(error))
        except (Exception, SystemExit) as error:
            emit(failure=own_traceback(error))
        else:
            emit(failure="")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
