"""A hostile or damaged document is refused with a message, and quickly."""

import io
import os
import random
import re
import tarfile
from contextlib import suppress

import numpy as np
import pytest

from patchstep.graph import evaluate, load
from patchstep.graph.errors import EvaluationError, InputError
from patchstep.graph.evaluator import compute
from patchstep.graph.feeds import bind_inputs
from patchstep.graph.op import Context
from support.nnef import TRACT, document, normal, tensor_file, write

X = {"x": normal(2, 4, 6)}


SCANS_ITSELF = """fragment f(x: tensor<scalar>) -> (y: tensor<scalar>) { y = tract_core_scan(
    body = "f",
    scan = [("x", x, 0, 1)], full = [], state = [], output = [("y", "full", 0, 1)]); }"""


def fragment(body):
    return f"fragment f(x: tensor<scalar>, n: integer) -> (y: tensor<scalar>) {{ {body} }}"


@pytest.mark.parametrize(
    ("head", "body", "message"),
    [
        ("", "y = " + "relu(" * 3000 + "x" + ")" * 3000 + ";", "nest more than"),
        ("", "y = " + "[" * 3000 + "x" + "]" * 3000 + ";", "nest more than"),
        ("", "y = " + "-" * 3000 + "x;", "nest more than"),
        (fragment("y = f(x, n);"), "y = f(x, 1);", "nest more than"),
        (fragment("y = f(f(x, n - 1), n - 1) if n > 0 else x;"), "y = f(x, 40);", "expand past"),
        (fragment("a = [n];" + "a = [a, a];" * 60 + "y = a;"), "y = f(x, 1);", "expand past"),
        (fragment("a = 'a';" + "a = a + a;" * 60 + "y = x;"), "y = f(x, 1);", "expand past"),
        ("", "y = [0] * 1000000000000;", "expand past"),
        ("", "y = copy_n(x, times = 1000000000000);", "expand past"),
        ("", "y = 9 ^ 9 ^ 9 ^ 9;", "too large"),
        ("", "y = external(shape = [(A + B + C) ^ 64]);", "too large"),
        (TRACT, "y = tract_core_submodel(x, label = '.');", "nest more than"),
        (SCANS_ITSELF, "y = f(x);", "nest more than"),
    ],
    ids=range(13),
)
def test_past_a_limit(tmp_path, head, body, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path, document(body, X, head=head)))


def test_a_long_sum_is_not_nesting(tmp_path):
    graph = load(write(tmp_path, document("y = x" + " + x" * 1500 + ";", X)))
    assert graph.operation_count == 1500


HEAD = f"""{TRACT} extension tract_symbol S; extension tract_assert S >= 1;
fragment step(h: tensor<scalar>, row: tensor<scalar>) -> (next: tensor<scalar>)
{{ next = tanh(h + row * 0.5); }}
fragment top<? = scalar>(x: tensor<?>, axes: integer[] = [1]) -> (y: tensor<?>)
{{ y = max_reduce(x, axes = [for a in axes if a > 0 yield a]) if length_of(axes) > 0 else x; }}"""
BODIES = [
    """c = conv(x, w, 0.5, stride = [2], padding = [(1, 1)], groups = 2);
    d = deconv(c, w, stride = [2], dilation = [1], groups = 2, output_shape = []);
    y = max_pool(d, size = [1, 1, 2], border = 'ignore') - avg_pool(d, size = [1, 2, 1]);""",
    """[a, b] = split(x, axis = 1, ratios = [1, 3]); n = tract_core_shape_of(x)[2];
    r = reshape(tile(a, repeats = [1, 2, 1]), shape = [-1, n], axis_start = 0, axis_count = 3);
    y = pad(slice(r, axes = [1], begin = [0], end = [S / 2]), padding = [(0, 1), (2, 0)]);""",
    """s = tract_core_einsum([x, x], expr = "bki,bkj->bij", acc = "f32");
    p = tract_core_range(0, S, step = 1) / 2;
    m = eq(unsqueeze(p, axes = [1]), unsqueeze(p, axes = [0]));
    y = tract_transformers_scaled_masked_softmax(s, m, scale = 0.5, post_softmax_mask = false);""",
    """y = tract_core_scan(body = "step", scan = [("row", x, 2, -1)], full = [],
    state = [("h", top<scalar>(x, axes = [2]), "next")], output = [("next", "full", 2, -1)]);""",
    """i = argmax_reduce(x, axes = [2]); v, k = tract_core_topk(x, 2, axis = 1, largest = true);
    q = tract_transformers_sdpa(v, x, x,
        datum_type = 'f32', acc_datum_type = 'f32', is_causal = true);
    t = top(nearest_upsample(q, factor = [2]), [1, 2]) * w[0][0][0];
    y = concat([tract_core_gather_elements(x, i, axis = 2), t + tract_core_cast(i, to = 'f32')],
        axis = 2);""",
]
TOKEN = re.compile(r"""\w+(?:\.\d*)?|'[^']*'|"[^"]*"|\s+|.""")
ODD = [
    "0",
    "-1",
    "7",
    "99999999999",
    "1e99",
    "0.5",
    "[]",
    "''",
    "true",
    "x",
    "w",
    "S",
    "(1, x)",
    "[[1]]",
]


def seed_text(body):
    body = "w = variable(label = 'w', shape = [4, 2, 3]);" + body
    return document(body, X, head=HEAD, shapes={"x": "[2, 4, S]"})


def mutated_text(text, rng):
    tokens = TOKEN.findall(text)
    # Most changes of a value keep the syntax, so they reach the operations.
    values = [k for k, token in enumerate(tokens) if token[0].isalnum() or token[0] in "'\""]
    for _ in range(rng.randint(1, 2)):
        at = rng.choice(rng.choice([values, values[-80:], range(len(tokens))]))
        tokens[at] = rng.choice([rng.choice(ODD), tokens[rng.choice(values)], rng.choice(ODD), ""])
    return "".join(tokens)


def mutated_bytes(content, rng):
    changed = bytearray(content[: rng.choice([len(content), rng.randrange(1, len(content))])])
    for _ in range(rng.randint(1, 3)):
        changed[rng.randrange(min(len(changed), rng.choice([52, 2000])))] = rng.randrange(256)
    return bytes(changed)


def outcome(path):
    try:
        graph = load(path)
    except InputError as error:
        assert str(path) in str(error)
        return "refused"
    with suppress(InputError, EvaluationError):
        values, sizes = bind_inputs(graph, X)
        compute(list(graph.outputs.values()), values, Context(sizes, max_bytes=1 << 24))
    return "loaded"


@pytest.mark.parametrize("body", BODIES, ids=range(len(BODIES)))
def test_mutations_give_a_graph_or_a_message(tmp_path, body):
    text, weights = seed_text(body), normal(4, 2, 3)
    folder, archive = write(tmp_path / "m", text, w=weights), tmp_path / "m.tar"
    assert np.isfinite(evaluate(load(folder), X)["y"]).all()
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for file in sorted(folder.iterdir()):
            info = tarfile.TarInfo(file.name)
            info.size = file.stat().st_size
            tar.addfile(info, io.BytesIO(file.read_bytes()))
    packed = archive.read_bytes()
    outcomes = set()
    for seed in range(int(os.environ.get("PATCHSTEP_MUTATIONS", 300)) // len(BODIES)):
        rng = random.Random(seed)
        write(folder, text if seed % 10 == 0 else mutated_text(text, rng), w=weights)
        if seed % 20 == 0:
            (folder / "w.dat").write_bytes(mutated_bytes(tensor_file(weights), rng))
        elif seed % 20 == 10:
            archive.write_bytes(mutated_bytes(packed, rng))
        outcomes.add(outcome(archive if seed % 20 == 10 else folder))
    assert outcomes == {"loaded", "refused"}
