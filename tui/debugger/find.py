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
    """One output of a node, with its texts in lower case."""

    text: str  # all that words are looked for in
    name: str
    wire_name: str
    label: str
    wire: WireId
    minor: bool


class _Index:
    """It takes in each node once, and only when something is searched for."""

    def __init__(self) -> None:
        self.entries: list[_Entry] = []
        self._size = 0

    def extend(self, history: History) -> None:
        graph = history.after(0)
        for id in islice(history.ids(), self._size, None):
            self._size += 1
            node = graph[id]
            name, label = node.name.lower(), node.label.lower()
            shared = " ".join((label, name, node.module, *graph.path(node.body)[1::2])).lower()
            for slot, wire in enumerate([each.name.lower() for each in node.outputs] or [name]):
                entry = _Entry(f"{shared} {wire}", name, wire, label, (id, slot), node.minor)
                self.entries.append(entry)


_INDEXES: WeakKeyDictionary[History, _Index] = WeakKeyDictionary()


def find(graph: Snapshot, text: str) -> list[WireId]:
    """Best first. A node counts once, however often it is replaced by one of its name."""
    index = _INDEXES.setdefault(graph.history, _Index())
    index.extend(graph.history)
    text, entries = text.lower(), index.entries
    for word in text.split():
        entries = [entry for entry in entries if word in entry.text]
    exact = [entry for entry in entries if text == entry.wire_name or text == entry.name]
    exact.sort(key=lambda entry: _exactness(graph, entry, text))
    now = (entry for entry in _ranked(entries, text) if graph.get(entry.wire[0]))
    other = (entry for entry in _ranked(entries, text) if not graph.get(entry.wire[0]))
    return list(islice(_distinct(graph, chain(exact, now, other), text), MOST_MATCHES))


def _exactness(graph: Snapshot, entry: _Entry, text: str) -> tuple[bool, bool, bool]:
    id = entry.wire[0]
    return graph.get(id) is None, graph[id].kind == "output", entry.wire_name != text


def _ranked(entries: list[_Entry], text: str) -> Iterator[_Entry]:
    """By their op or the end of a name, then any, then constants. Some come twice."""
    last = text.rpartition(" ")[2]
    for entry in entries:
        if not entry.minor and (
            entry.label == last or entry.name.endswith(last) or entry.wire_name.endswith(last)
        ):
            yield entry
    yield from (entry for entry in entries if not entry.minor)
    yield from (entry for entry in entries if entry.minor)


def _distinct(graph: Snapshot, entries: Iterable[_Entry], text: str) -> Iterator[WireId]:
    """A further output of a node is listed only if the words pick it out."""
    met: set[WireId] = set()
    listed: set[tuple[object, ...]] = set()
    words = text.split()
    for entry in entries:
        if entry.wire in met:
            continue
        met.add(entry.wire)
        node, present = graph[entry.wire[0]], graph.get(entry.wire[0]) is not None
        place = graph.path(node.body)
        as_node, as_wire = (place, "node", node.name), (place, "wire", _wire_name(node, entry.wire))
        by_node = all(word in entry.text.removesuffix(entry.wire_name) for word in words)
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
