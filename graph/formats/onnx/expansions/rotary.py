"""Rotary position embeddings: ONNX's op, and onnxruntime's in terms of it."""

from collections.abc import Sequence

from ....builder import Builder
from ....errors import FactError, Undetermined
from ....facts import Fact
from ....lowering.products import join_heads, split_heads
from ....node import Wire
from ....ops import AddAxes, Broadcast, Range, Reshape, Slice
from ....symbolic import provably_differ
from ....traits import Purpose, Trait, Traits, Use
from ..functions import standard_expansion
from ..op import OnnxOp, expansion
from .onnxruntime_ops import defined_by_wiring, refuse_form, standard
from .rule_sets import same_fact

_OPSET = 23  # of the standard RotaryEmbedding


def _traits(op: OnnxOp, x: Fact, cos: Fact, *_: Fact | None) -> Traits:
    return Traits(Trait.POLYNOMIAL, (Use(3, Purpose.INDEX, cos.shape[0]),))


@expansion("RotaryEmbedding", rules=same_fact, reads=(3,), traits=_traits)
def rotary_embedding(
    b: Builder, op: OnnxOp, x: Wire, cos: Wire, sin: Wire, positions: Wire | None = None
) -> Wire | Sequence[Wire]:
    """ONNX's function for it, which by itself would broadcast, and wrap negative positions.

    The op does neither. Such a node is left to the definition, which refuses it when it is run.
    """
    given = positions.fact.shape if positions else cos.fact.shape[:-1]
    tokens = x.fact.shape[0], x.fact.shape[-2]
    if len(given) != 2 or any(map(provably_differ, given, tokens)):
        raise Undetermined("it does not have one position for each token")
    head = x.fact.shape[-1] // (max(op.get("num_heads", 1), 1) if x.fact.rank == 3 else 1)
    half = (op.get("rotary_embedding_dim") or head) // 2
    if any(provably_differ(table.fact.shape[-1], half) for table in (cos, sin)):
        raise Undetermined("its tables are not half as wide as what it rotates")
    if positions and positions.fact.value is not None and (positions.fact.value < 0).any():
        raise Undetermined("a position is negative")
    function = standard_expansion("", op.op_type, op.opset)
    if function is None:
        raise Undetermined(f"opset {op.opset} has no {op.label}")
    return function.wire(b, op, x, cos, sin, *filter(None, [positions]))


def rotated(
    b: Builder, x: Wire, tables: Sequence[Wire], positions: Wire, interleaved: int, width: int
) -> Wire:
    """Rotates the first `width` elements of each head, or all of them if that is 0."""
    settings = {"opset": _OPSET, "interleaved": interleaved, "rotary_embedding_dim": width}
    return standard(b, "RotaryEmbedding", x, *tables, positions, **settings)


def _narrowed(b: Builder, table: Wire, width: int) -> Wire:
    """onnxruntime takes a table's rows to be `width` long, even if they are longer."""
    rows = table.fact.shape[0]
    flat = b.add(Reshape((table.fact.size,)), table)
    return b.add(Reshape((rows, width)), b.add(Slice(0, 0, rows * width), flat))


@defined_by_wiring("RotaryEmbedding")
def onnxruntime_rotary_embedding(
    b: Builder, op: OnnxOp, x: Wire, positions: Wire, *tables: Wire
) -> Wire:
    """One position alone is the first of each sample."""
    refuse_form(op, (), "is_packed_batching")
    heads = x
    if x.fact.rank == 3:
        count = op.get("num_heads") or x.fact.shape[2] // (2 * tables[0].fact.shape[1])
        heads = split_heads(b, x, count)
    if width := op.get("rotary_embedding_dim", 0):
        if not op.get("num_heads"):
            raise FactError("with rotary_embedding_dim it needs num_heads")
        tables = tuple(_narrowed(b, table, width // 2) for table in tables)
    batch, _, length, _ = heads.fact.shape
    if positions.fact.rank < 2 and not provably_differ(positions.fact.size, 1):
        steps = b.binary("add", b.add(Reshape(()), positions), b.add(Range(0, length)))
        positions = b.add(Broadcast((batch, length)), b.add(AddAxes((0,)), steps))
    result = rotated(b, heads, tables, positions, op.get("interleaved", 0), width)
    return join_heads(b, result) if x.fact.rank == 3 else result
