"""Making patches out of pieces of the second model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from ...graph import Node, Op, Patch, Wire
from ...graph.evaluator import schedule
from .explanation import explain
from .stage import Stage
from .structure import is_literal, same_literal, signature


class CutPatch(Patch):
    """A patch, with the wire that it made for each wire of the second model."""

    def __init__(self) -> None:
        super().__init__()
        self.forced = True
        self.made: dict[Wire, Wire] = {}


class Rebuilder:
    """Knows which wires of the second model the graph has already: their images.

    Everything above an image is an image too, and none is ever replaced, so no patch that reads
    only images can make a cycle. Constants go by content instead.
    """

    def __init__(self, stage: Stage, streams: Mapping[Node[Op], str]) -> None:
        self.stage = stage
        self.graph = graph = stage.graph
        self.image: dict[Wire, Wire] = {}
        self.settled: set[Node[Op]] = set()  # the nodes of the images
        self._streams = streams
        self._literals: dict[Hashable, list[Wire]] = {}
        self._note_literals(graph.nodes)

    def __contains__(self, new: object) -> bool:
        """Whether no operation has to be built for this wire."""
        return isinstance(new, Wire) and (new in self.image or is_literal(new))

    def settle(self, images: Iterable[tuple[Wire, Wire]]) -> None:
        for new, wire in images:
            if not is_literal(new):
                self.image[new] = wire
                self.settled.add(wire.node)

    def unsettle(self, new: Wire) -> None:
        """It will be built again. No image may read it yet."""
        self.settled.remove(self.image.pop(new).node)

    def submit(self, draft: CutPatch, kind: str = "", *, unless_broken: bool = False) -> bool:
        """Returns whether the draft stays. With no `kind`, it is explained by what it does."""
        if not kind:
            kind, draft.explanation = explain(self.graph, draft)
        built = [node for node in draft.nodes if not is_literal(node.output)]
        self.settled.update(built)  # a later patch may be the first to read one
        if stays := self.stage.commit(kind, draft, unless_broken=unless_broken):
            self.settle(draft.made.items())
            self._note_literals(draft.nodes)
        else:
            self.settled.difference_update(built)
        return stays

    def draft(self) -> CutPatch:
        draft = CutPatch()
        draft.spared = self.settled
        return draft

    def reads_images(self, wires: Sequence[Wire], new: Sequence[Wire]) -> bool:
        return len(wires) == len(new) and all(
            self.image.get(theirs) is mine or same_literal(mine, theirs)
            for mine, theirs in zip(wires, new, strict=True)
        )

    def build(self, draft: CutPatch, new: Wire, beside: Sequence[Wire] = ()) -> Wire:
        """The wire for `new`, adding what the graph lacks. Constants `beside` are used first."""
        for node in schedule([new], self):
            if node.output not in draft.made:
                inputs = [self._wire(draft, wire, beside) for wire in node.inputs]
                op = node.op.with_stream(self._streams.get(node, node.op.stream))
                built = draft.add_like(node, op, inputs)
                draft.made.update(zip(node.outputs, built.outputs, strict=True))
        return self._wire(draft, new, beside)

    def _wire(self, draft: CutPatch, new: Wire, beside: Sequence[Wire]) -> Wire:
        if found := self.image.get(new) or draft.made.get(new):
            return found
        known = self._literals.get(signature(new.node), [])
        while known and known[-1].node not in self.graph:
            known.pop()
        near = (wire for wire in beside[:8] if same_literal(wire, new))
        if found := next(near, known[-1] if known else None):
            return found
        draft.made[new] = draft.add_like(new.node, new.node.op, ()).output
        return draft.made[new]

    def _note_literals(self, nodes: Iterable[Node[Op]]) -> None:
        for node in nodes:
            if is_literal(node.output):
                self._literals.setdefault(signature(node), []).append(node.output)
