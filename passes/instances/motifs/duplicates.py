"""Nodes that are equal, or nearly so, or that only look equal."""

from ....graph.patterns import ANY, attribute, either, op
from .terms import ARITHMETIC, RANDOM, Motifs, c, cast, d, k, n, x, y

MOTIFS: Motifs = {
    "twin-ops": either(*(op(f, x, others=ANY) - op(f, x, others=ANY) for f in ("Elu", "Softmax"))),
    "twin-constants": either(*(op(f, x, c) - op(f, x, d) for f in ARITHMETIC)),
    "twin-numbers": [x * k, x * n],
    "twin-zeros": [1 / (x * 0.0), 1 / (x * -0.0)],
    "twin-casts": [op.Cast(x, to=attribute("to")), cast(x)],
    "commuted-twins": either(*(op.Concat(op(f, x, y), op(f, y, x), axis=0) for f in ARITHMETIC)),
    "twin-random": either(*(op(f, x) - op(f, x) for f in RANDOM)),
}
