"""Finding a node or a wire by some words, at any step and in any body."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..draw.names import TellingNames
from ..draw.text import Line, Span, fit
from ..trace.history import History, Snapshot
from ..trace.records import NodeRecord, WireId
from .command import MenuItem

MOST_MATCHES = 100
_LABEL, _FACT = 20, 22  # columns
_FACTS_FROM = 84  # columns


class _Entry(NamedTuple):
    """One output of a node. Its texts are in lower case, and each part of them ends a line."""

    text: str  # the node's, and then the wire's name
    node_text: str  # its op, name, module and bodies
    wire: WireId


class _Index:
    """It takes in each node once, and only when something is searched for."""

    def __init__(self) -> None:
        self.named: dict[str, list[_Entry]] = {}  # by the names of nodes and of wires
        self._entries: dict[int, list[_Entry]] = {}
        self._groups: tuple[list[_Entry], ...] = ()
        self._grouped_at: tuple[int, int] | None = None

    def groups(self, graph: Snapshot) -> tuple[list[_Entry], ...]:
        """The graph's nodes in their order, its constants, and the nodes of other steps."""
        for id in islice(graph.history.ids(), len(self._entries), None):
            self._take(graph, graph[id])
        if self._grouped_at != (moment := (graph.tick, len(self._entries))):
            rest = self._entries.copy()
            self._groups, self._grouped_at = ([], [], []), moment
            for node in graph.walk():
                self._groups[node.minor].extend(rest.pop(node.id))
            self._groups[2].extend(chain.from_iterable(rest.values()))
        return self._groups

    def _take(self, graph: Snapshot, node: NodeRecord) -> None:
        bodies = " ".join(graph.path(node.body)[1::2]) if node.body else ""
        text, name = (
            f"{node.label}\n{node.name}\n{node.module} {bodies} ".lower(),
            node.name.lower(),
        )
        entries = self._entries[node.id] = []
        for slot, wire in enumerate([each.name.lower() for each in node.outputs] or [name]):
            entries.append(entry := _Entry(f"{text}{wire}\n", text, (node.id, slot)))
            self.named.setdefault(wire, []).append(entry)
            if name != wire:
                self.named.setdefault(name, []).append(entry)


_INDEXES: WeakKeyDictionary[History, _Index] = WeakKeyDictionary()


def find(graph: Snapshot, text: str) -> list[WireId]:
    """Best first. A node counts once, however often it is replaced by one of its name."""
    index = _INDEXES.setdefault(graph.history, _Index())
    groups, words = index.groups(graph), text.lower().split()

    def inexactness(entry: _Entry) -> tuple[bool, ...]:
        node = graph[entry.wire[0]]
        name = _wire_name(node, entry.wire)
        absent, other_case = graph.get(node.id) is None, text not in (name, node.name)
        return other_case, absent, node.kind == "output", name.lower() != text.lower()

    exact = sorted(index.named.get(text.lower(), ()), key=inexactness)
    others = chain.from_iterable(_matching(group, words) for group in groups)
    return list(islice(_distinct(graph, chain(exact, others), words), MOST_MATCHES))


def _matching(entries: list[_Entry], words: list[str]) -> Iterator[_Entry]:
    """Those whose op or name ends with the last word come first, and then again with the rest."""
    for word in words:
        entries = [entry for entry in entries if word in entry.text]
    ending = f"{words[-1]}\n" if words else ""
    yield from (entry for entry in entries if ending in entry.text)
    yield from entries


def _distinct(graph: Snapshot, entries: Iterable[_Entry], words: list[str]) -> Iterator[WireId]:
    """A further output of a node is listed only if the words pick it out."""
    met: set[WireId] = set()
    listed: set[tuple[object, ...]] = set()
    for entry in entries:
        if entry.wire in met:
            continue
        met.add(entry.wire)
        node, present = graph[entry.wire[0]], graph.get(entry.wire[0]) is not None
        place = graph.path(node.body)
        as_node, as_wire = (place, "node", node.name), (place, "wire", _wire_name(node, entry.wire))
        by_node = all(word in entry.node_text for word in words)
        if by_node and as_node in listed and node.kind != "output":
            continue
        if as_wire in listed and (not present or node.kind == "output"):
            continue
        if present or _outlasts_its_step(graph.history, node.id):
            listed.update((as_node, as_wire))
            yield entry.wire


def _outlasts_its_step(history: History, id: int) -> bool:
    born, _ = history.moment(history.versions(id)[0][0])
    return history.after(born).get(id) is not None


def _wire_name(node: NodeRecord, wire: WireId) -> str:
    return node.outputs[wire[1]].name if node.outputs else node.name


def menu_of(graph: Snapshot, wires: list[WireId], text: str, width: int) -> list[MenuItem]:
    """A row for each match, under the name that was asked for."""
    words = text.lower().split()
    nodes = [graph[id] for id, _ in wires]
    names = [
        max(node.name, _wire_name(node, wire), key=lambda name: _likeness(name, words))
        for node, wire in zip(nodes, wires, strict=True)
    ]
    places = [" › ".join(graph.path(node.body)) for node in nodes]
    telling, facts = TellingNames(names), _FACT * (width >= _FACTS_FROM)
    items: list[MenuItem] = []
    for node, wire, name, place in zip(nodes, wires, names, places, strict=True):
        role = "plain" if graph.get(node.id) else "muted"
        inside = f" in {node.body[1]}" if node.body else ""
        room = width - _LABEL - facts - 2
        named: Line = [Span(telling(name, room - len(inside)), role), Span(inside, "muted")]
        fact = [Span(graph.wire(wire).fact, "fact")] if node.outputs else []
        label = fit([Span(node.label, role)], _LABEL)
        line = [
            *label,
            Span(" "),
            *fit(named, room),
            *(fit([Span(" "), *fact], facts) if facts else ()),
        ]
        full = " → ".join(dict.fromkeys((node.name, _wire_name(node, wire))))
        items.append(MenuItem(line, str(wire), f"{place} › {full}" if place else full))
    return items


def _likeness(name: str, words: list[str]) -> tuple[bool, int]:
    return name.lower() == " ".join(words), sum(word in name.lower() for word in words)
