"""What a block is called: by the model if it says, else for what it does or where it stands."""

from ..trace.blocks import Blocks, BlockTotals
from ..trace.grouping import NUMBER, Block
from ..trace.history import Snapshot

_PRODUCTS = ("MatMul", "Gemm", "EinSum", "Einsum")
_MOST_NAMES = 3


def heaviest(totals: BlockTotals) -> list[str]:
    ops = (op for op, number in totals.counts.items() if number)
    return sorted(ops, key=lambda op: (-totals.costs[op], -totals.counts[op], op))


def block_name(blocks: Blocks, block: Block, graph: Snapshot) -> str:
    if block.parent is None:
        return "model"
    if block.name:
        return _scope(block.name)
    if block.node is not None:
        return graph[block.node].label
    if block.repeats:
        first = block_name(blocks, block.parts[0], graph).split(" + ")
        return " + ".join(dict.fromkeys(NUMBER.sub("*", name) for name in first))
    if names := [_scope(part.name) for part in block.parts if part.name]:
        return " + ".join(names if len(names) <= _MOST_NAMES else [names[0], "…", names[-1]])
    loaded = graph.history.after(0)
    if name := _setup(blocks, block, loaded) or _role(blocks, block, loaded) or _place(block):
        return name
    totals = blocks.totals(block, graph)
    ops = heaviest(totals if totals.nodes else blocks.totals(block, loaded))
    return " + ".join(sorted(ops, key=lambda op: op != block.lead)[:2])


def _scope(name: str) -> str:
    """`blocks.1/blocks.1.0` says `blocks.1` twice."""
    outer, _, inner = name.partition("/")
    return _scope(inner) if inner.startswith(f"{outer}.") else name


def _setup(blocks: Blocks, block: Block, loaded: Snapshot) -> str:
    """A block without weights that prepares an input of the model for the layers."""
    if not block.side or block.parent is not blocks.root:
        return ""
    flows = (flow for flow in blocks.flows(blocks.root, loaded) if flow.sink is block)
    wires = (wire for flow in flows if flow.source is None for wire, _ in flow.wires)
    names = list(dict.fromkeys(loaded.wire(wire).name for wire in wires))
    return " + ".join(names[:2] + ["…"] * (len(names) > 2)) + " setup" if names else ""


def _role(blocks: Blocks, block: Block, loaded: Snapshot) -> str:
    """The field's word for it, where its ops leave no doubt."""
    counts = blocks.totals(block, loaded).counts
    products = sum(counts.get(op, 0) for op in _PRODUCTS)
    # Attention has two products without weights, around its Softmax.
    if any("Attention" in op for op in counts) or (
        "Softmax" in counts and products - block.matrices >= 2
    ):
        parts = (part for part in block.parts if part.node is None)
        has_mlp = any(_role(blocks, part, loaded) == "MLP" for part in parts)
        return "layer: attention + MLP" if has_mlp else "attention"
    if block.lead in _PRODUCTS and products == block.matrices and block.size > products:
        return "linear" if products == 1 else "MLP" * (block.depth > 1)
    return "embedding" if block.lead == "Gather" and not products else ""


def _place(block: Block) -> str:
    """Nodes that the model's own code has between its modules."""
    peers = block.parent.parts if block.parent else []
    at = peers.index(block)
    before, after = (
        peers[place].name if 0 <= place < len(peers) else "" for place in (at - 1, at + 1)
    )
    return f"after {_scope(before)}" if before else f"before {_scope(after)}" if after else ""
