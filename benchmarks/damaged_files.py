"""Mutated ONNX files through loading, the checked passes and writing.

    python benchmarks/damaged_files.py [--tries N] [--first K] [--no-check] [--keep FOLDER]

A try may end in a verdict or in a refusal of one line. Anything else is listed by its number, which
is also its seed: an exception, a crash, a hang, running out of memory, a built-in pass called
broken, or a written model that does not load again or is not valid although its source is.
"""

import argparse
import multiprocessing
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import onnx

from patchstep import sample_models
from patchstep.graph import InputError, load
from patchstep.graph.formats.onnx.write import save
from patchstep.passes import optimize

SECONDS = 30  # of processor time, for one try
MEMORY = 4 << 30
FOLDERS = Path(__file__).with_name("valid_files"), Path(sample_models.__file__).parent
TEXTS = [path.read_text() for folder in FOLDERS for path in sorted(folder.glob("*.onnxtxt"))]
OP_TYPES = sorted({schema.name for schema in onnx.defs.get_all_schemas()})
NUMBERS = [0, 1, 2, 3, 7, -1, -2, -9, 100, 65536, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
TOKEN = re.compile(r"-?[\w.]+|\s+|.")


def mutated_bytes(data, rng):
    data = bytearray(data)
    at = rng.randrange(len(data))
    match rng.randrange(6):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + rng.randint(1, 8)]
        case 2:
            data[at:at] = rng.randbytes(rng.randint(1, 4))
        case _:
            data[at] = rng.choice([data[at] ^ 1 << rng.randrange(8), rng.randrange(256)])
    return bytes(data)


def mutated_text(text, rng):
    tokens = TOKEN.findall(text)
    at = rng.choice([k for k, token in enumerate(tokens) if not token.isspace()])
    if tokens[at].lstrip("-").isdigit():
        tokens[at] = str(rng.choice([*NUMBERS, 10**30]))
    elif tokens[at] in OP_TYPES:
        tokens[at] = rng.choice(OP_TYPES)
    else:
        tokens[at] = rng.choice(["", tokens[at] * 2, rng.choice(tokens)])
    return "".join(tokens)


def slots(message):
    """Every (message, field) that is set, at any depth."""
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from slots(child)


def mutate_field(model, rng):
    """Most damage to bytes stops at the parser. This reaches what lies behind it."""
    everything = list(slots(model))
    names = [name for node in model.graph.node for name in (*node.input, *node.output)]
    numeric = [(m, f) for m, f in everything if f.cpp_type in (f.CPPTYPE_INT32, f.CPPTYPE_INT64)]
    message, field = rng.choice(rng.choice([everything, numeric]))
    choices = {
        field.CPPTYPE_INT32: range(-1, 28),
        field.CPPTYPE_INT64: NUMBERS,
        field.CPPTYPE_FLOAT: [0.0, -1.0, 1e38, float("nan"), float("inf")],
        field.CPPTYPE_STRING: OP_TYPES if field.name == "op_type" else ["", "\x1b[2J\n", *names],
    }.get(field.cpp_type)
    if choices is None or rng.random() < 0.1:
        if not field.is_repeated:
            message.ClearField(field.name)
        elif items := getattr(message, field.name):
            at = rng.randrange(len(items))
            items.append(items[at]) if rng.random() < 0.5 else items.pop(at)
        return
    value = rng.choice(choices)
    value = value.encode() if field.type == field.TYPE_BYTES else value
    if field.is_repeated:
        items = getattr(message, field.name)
        items[rng.randrange(len(items))] = value
    else:
        setattr(message, field.name, value)


def write_mutant(number, folder):
    rng = random.Random(number)
    text, kind = rng.choice(TEXTS), rng.random()
    if kind < 0.2:
        path = folder / f"{number}.onnxtxt"
        path.write_text(mutated_text(text, rng))
        return path
    model = onnx.parser.parse_model(text)
    for _ in range(rng.choice([1, 1, 2]) if kind >= 0.45 else 0):
        mutate_field(model, rng)
    data = model.SerializeToString()
    path = folder / f"{number}.onnx"
    path.write_bytes(data if kind >= 0.45 else mutated_bytes(data, rng))
    return path


def outcome_of(path, check):
    written = path.with_name("written.onnx")
    try:
        timeline = optimize(load(path), check)
        if step := timeline.first_broken:
            return f"FAULT step {step.index} is broken: {step.judgement.reason:.200}"
        save(timeline.graph, written)
    except InputError as error:
        one_line = str(error).isprintable() and len(str(error)) < 600
        return "refused" if one_line else f"FAULT the message is {str(error)[:200]!r}"
    load(written, lenient=True)
    if (complaint := complaint_about(written)) and not complaint_about(path):
        return f"FAULT a valid model is written as an invalid one: {complaint!r:.200}"
    return timeline.verdict


def complaint_about(path):
    try:
        onnx.checker.check_model(onnx.load(path), full_check=True)
    except Exception as error:
        return str(error)
    return None


def work(numbers, folder, check, results):
    warnings.filterwarnings("ignore", "The onnxtxt format")
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    for number in numbers:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)  # ends the process, even inside C code
        path = write_mutant(number, folder)
        try:
            outcome = outcome_of(path, check)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            outcome = f"FAULT {error!r:.200} at {Path(frame.filename).name}:{frame.lineno}"
        path.unlink()
        results.send(outcome)


def outcomes(numbers, folder, check):
    """One per number, from a worker that is replaced whenever it dies."""
    while numbers:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        arguments = numbers, folder, check, sender
        worker = multiprocessing.Process(target=work, args=arguments, daemon=True)
        worker.start()
        sender.close()
        try:
            while numbers:
                yield receiver.recv()
                numbers = numbers[1:]
        except EOFError:
            worker.join()
            hung = worker.exitcode == -signal.SIGPROF
            yield "FAULT it hangs" if hung else f"FAULT the process ends with {worker.exitcode}"
            numbers = numbers[1:]
        worker.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tries", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first try")
    parser.add_argument("--keep", type=Path, help="a folder for the files that show a fault")
    parser.add_argument("--no-check", action="store_true", help="skip the checker, for speed")
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.tries)
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        results = outcomes(numbers, Path(folder), not options.no_check)
        for number, outcome in zip(numbers, results, strict=True):
            counts[outcome.split()[0]] += 1
            if outcome.startswith("FAULT"):
                print(number, outcome, flush=True)
                if options.keep:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    write_mutant(number, options.keep)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return 1 if counts["FAULT"] else 0


if __name__ == "__main__":
    sys.exit(main())
