"""Learning about a model's inputs from its declared outputs, by each op's rules in turn."""

from collections.abc import Container, Mapping

from .errors import FactError
from .expansion import FileOp
from .facts import Fact
from .graph import Graph
from .node import Node, Wire
from .op import Op
from .solver import Tensor
from .symbolic import Dim, Expr, Symbol, is_runtime, unknown_dim


def infer_backward(
    graph: Graph, outputs: Mapping[str, Fact], unnamed: Container[Symbol]
) -> dict[str, Fact]:
    """The facts of the inputs. `unnamed` are the symbols that only stand in for missing dims.

    Raises a FactError that names the two facts in conflict, and where each came from.
    """
    known: dict[Wire, Tensor] = {}

    def opened(dim: Dim) -> Dim:
        stand_in = isinstance(dim, Expr) and any(each in unnamed for each in dim.symbols)
        return unknown_dim() if stand_in else dim

    def tensor(wire: Wire) -> Tensor:
        if wire not in known:
            shape = wire.fact.known_shape and map(opened, wire.fact.shape)
            origin = f"the {wire.node.op.label} node {wire.node.name!r}"
            known[wire] = Tensor(repr(wire.name), Fact(wire.fact.known_dtype, shape), origin)
        return known[wire]

    for name, declared in outputs.items():
        output = tensor(graph.outputs[name])
        origin = f"the declared output {name!r}"
        output.learn(Tensor(name, _without_renamings(declared, output), origin))

    pending: dict[Node[Op], None] = dict.fromkeys(graph.nodes)
    while pending:
        node, _ = pending.popitem()
        if not isinstance(node.op, FileOp):
            continue
        # The rules work on copies, so that news travels by this loop and not by recursion.
        wires = (*node.inputs, *node.outputs)
        copies = [_copy(tensor(wire), wire) for wire in wires]
        try:
            node.op.solve(copies[: len(node.inputs)], copies[len(node.inputs) :])
            for wire, copy in zip(wires, copies, strict=True):
                if known[wire].learn(copy):
                    pending.update(dict.fromkeys((wire.node, *wire.readers)))
        except FactError as error:
            raise FactError(f"the {node.op.label} node {node.name!r}: {error}") from None
    return {wire.name: tensor(wire).fact() for wire in graph.inputs}


def _without_renamings(declared: Fact, output: Tensor) -> Fact:
    """A declared name is only of use for an axis that has no better one."""

    def useful(axis: int, dim: Dim) -> bool:
        inferred = output.dim(axis).value
        return isinstance(dim, int) or inferred is None or is_runtime(inferred)

    if declared.known_shape is None:
        return declared
    dims = enumerate(declared.shape)
    return declared.reshaped(dim if useful(axis, dim) else unknown_dim() for axis, dim in dims)


def _copy(tensor: Tensor, wire: Wire) -> Tensor:
    copy = Tensor(tensor.name, Fact(), "")
    copy.contents = wire.fact.contents
    copy.learn(tensor)
    return copy
