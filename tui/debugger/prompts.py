"""The commands that have to ask something first."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from textual.app import App

from ..draw.labels import MARKS, VERDICT_SIGNS
from ..draw.text import Line, Span, beside, count, fit, heading, stack, table
from ..plan import Plan
from ..trace.messages import SaveGraph, SaveReproducer
from ..trace.records import WireId
from .breakpoints import KINDS, Breakpoint, names_in
from .command import MenuItem
from .dialogs import Ask, Dialog, Notes, Switches
from .find import find, menu_of
from .keys import COMMANDS
from .link import Link
from .picker import model_choices, next_sample
from .screen import Stepper

MOST_CHOICES = 100

_VERDICTS = [name for name in VERDICT_SIGNS if name not in ("preserved", "withheld")]


class Prompts:
    def __init__(
        self, app: App[None], stepper: Stepper, link: Link, start: Callable[[Plan], None]
    ) -> None:
        self.app, self.stepper, self.link, self.start = app, stepper, link, start
        self.session, self.cursor = stepper.session, stepper.session.cursor
        self.plan = self.session.plan or Plan("")

    def _open(self, dialog: Dialog, closed: Callable[[], object] = lambda: None) -> None:
        def repaint(_: None) -> None:
            self.stepper.paint()
            closed()

        self.app.push_screen(dialog, repaint)

    def go_to(self) -> None:
        def accept(text: str) -> None:
            if not text.isdecimal() or int(text) > self.cursor.last:
                raise ValueError(f"Give a number from 0 to {self.cursor.last}.")
            self.session.go(int(text))

        self._open(Ask("Go to step", f"A number from 0 to {self.cursor.last}.", accept))

    def find(self) -> None:
        if self.session.view == "steps":
            about = "Words from a step's pass, rule, verdict, node or explanation."
            self._open(
                Ask("Filter the steps", about, self._filter, text=self.session.options.filter)
            )
            return
        offered: dict[str, WireId] = {}
        width = min(self.app.size.width * 96 // 100, 100) - 6  # inside a dialog

        def matches(text: str) -> list[MenuItem]:
            wires = find(self.cursor.shown, text)
            offered.clear()
            offered.update((str(wire), wire) for wire in wires)
            return menu_of(self.cursor.shown, wires, text, width)

        def accept(choice: str) -> None:
            if choice not in offered:
                raise ValueError("No node or wire has such a name or op.")
            self.session.reveal(offered[choice][0])
            self.cursor.select(*offered[choice])
            if self.session.view not in ("node", "values"):
                self.session.show("graph")

        about = "Words from its name or op. Those of other steps come last."
        self._open(Ask("Find a node or wire", about, accept, matches))

    def _filter(self, words: str) -> None:
        self.session.options.filter, self.session.options.group = words, None

    def breakpoints(self) -> None:
        def accept(text: str) -> None:
            kind, _, pattern = text.partition(" ")
            if kind not in KINDS or not pattern.strip():
                raise ValueError(f"Start with one of {', '.join(KINDS)}; then a name.")
            self.session.notice = self.session.stops.toggle(Breakpoint(kind, pattern.strip()))

        about = "Choose one, or type a kind and a name or glob, such as: node *layer.3*"
        known = self._known_breakpoints()
        self._open(
            Ask("Breakpoints", about, accept, lambda text: self._breakpoint_choices(known, text))
        )

    def _known_breakpoints(self) -> list[Breakpoint]:
        """Those that are set, those that the current step would hit, and then the rest."""
        session, history = self.session, self.cursor.history
        points = list(session.stops.breakpoints)
        for kind in KINDS if session.cursor.number else ():
            names = islice(dict.fromkeys(names_in(history, session.cursor.number, kind)), 3)
            points += [Breakpoint(kind, name) for name in names]
        points += [Breakpoint("verdict", name) for name in _VERDICTS]
        points += [Breakpoint("pass", group.name) for group in session.run.outline.passes]
        points += [Breakpoint("rule", step.rule) for step in history.steps]
        labels = {history.latest(id, 0).label for id in history.ids()}
        return list(dict.fromkeys(points + [Breakpoint("op", label) for label in sorted(labels)]))

    def _breakpoint_choices(self, known: list[Breakpoint], text: str) -> list[MenuItem]:
        points = [point for point in known if text.lower() in str(point).lower()]
        kind, _, pattern = text.partition(" ")
        if kind in KINDS and pattern:
            points = list(dict.fromkeys([Breakpoint(kind, pattern.strip()), *points]))
        return [
            MenuItem(
                [
                    Span("● " if point in self.session.stops.breakpoints else "  ", "broken"),
                    Span(point.kind.ljust(8), "muted"),
                    Span(point.pattern),
                ],
                str(point),
            )
            for point in points[:MOST_CHOICES]
        ]

    def choose_grid(self) -> None:
        def accept(text: str) -> None:
            words = text.replace(",", " ").split()
            axes = [word.removeprefix("i") for word in words if "=" not in word]
            if len(set(axes)) != len(axes) or len(axes) > 2 or not all(map(str.isdecimal, axes)):
                raise ValueError("Give at most two different axes, such as: i2 i3")
            sizes = [word.rpartition("=")[::2] for word in words if "=" in word]
            if not all(name and size.isdecimal() for name, size in sizes):
                raise ValueError("Write each size as NAME=N, with a whole number.")
            self.session.options.grid_sizes = tuple((name, int(size)) for name, size in sizes)
            self.session.options.grid_axes = tuple(map(int, axes))
            self.session.show("picture")

        axes = [f"i{axis}" for axis in self.session.options.grid_axes]
        now = " ".join(axes + [f"{name}={size}" for name, size in self.session.options.grid_sizes])
        symbol = next(iter(self.session.run.opened.symbols), "N")
        about = f"The axes down and across, and sizes, such as: i0 i1 {symbol}=12"
        self._open(Ask("The region's grid", about, accept, text=now))

    def choose_rules(self) -> None:
        run = self.session.run
        fired = Counter(name for step in run.steps for name in {step.pass_name, step.rule})

        def choice(name: str, role: str, depth: int) -> MenuItem:
            steps = Span(count(fired[name], "step") if fired[name] else "", "muted")
            return MenuItem([*fit([Span("  " * depth + name, role)], 40), steps], name)

        choices = [
            entry
            for name, rules in run.opened.passes
            for entry in (choice(name, "strong", 0), *(choice(r, "plain", 1) for r in rules))
        ]
        if not choices:
            self.session.notice = "These steps are replayed from elsewhere: they have no switches."
            return
        numbers = [each for each in self.plan.skip if each.isdecimal()]
        if self.cursor.number and not numbers:
            numbers = [str(self.cursor.number)]
        choices = [MenuItem([Span(f"step {number} alone")], number) for number in numbers] + choices

        def accept(off: list[str]) -> None:
            self.start(replace(self.plan, skip=tuple(off)))

        self._open(Switches("Passes and rules", accept, choices, self.plan.skip))

    def choose_samples(self) -> None:
        symbols = self.session.run.opened.symbols

        def accept(text: str) -> None:
            stated = _assignments(text, ("seed", *symbols))
            seed = stated.pop("seed", str(self.plan.seed))
            if not seed.isdecimal():
                raise ValueError("The seed must be a whole number.")
            dims = tuple(f"{name}={size}" for name, size in stated.items())
            self.start(replace(self.plan, dims=dims, seed=int(seed)))

        about = f"NAME=N, NAME=1:512 or NAME=a+b for any of: {', '.join(('seed', *symbols))}"
        now = [f"seed={self.plan.seed}", *self.plan.dims]
        self._open(Ask("Sizes and seed", about, accept, text=" ".join(now)))

    def open_model(self) -> None:
        chosen: list[str] = []

        def accept(model: str) -> None:
            chosen.append(model)
            self.start(Plan(model, seed=self.plan.seed))

        def closed() -> None:
            if not chosen and self.session.plan is None:
                self.app.exit()

        about = "Choose a sample, or type the path of an ONNX or NNEF model."
        picker = Ask("Open a model", about, accept, model_choices)
        picker.first = next_sample(self.session.plan)
        self._open(picker, closed)

    def save_graph(self) -> None:
        number = max(self.cursor.number - 1 + self.cursor.side, 0)
        about = f"The graph after step {number}, as an ONNX file."
        self._save(
            "Save the graph", about, f"step{number}.onnx", lambda path: SaveGraph(number, path)
        )

    def save_reproducer(self) -> None:
        number, step = self.cursor.number, self.cursor.step
        if step is None or not step.finding.witness:
            self.session.notice = "Only a broken step with a witness has a reproducer."
            return
        about = "A folder for two small models, their inputs, a script and the witness."
        self._save(
            "Save a reproducer", about, f"step{number}", lambda path: SaveReproducer(number, path)
        )

    def _save(
        self, title: str, about: str, suffix: str, ask: Callable[[str], SaveGraph | SaveReproducer]
    ) -> None:
        warned: set[Path] = set()

        def accept(text: str) -> None:
            path = Path(text).expanduser()
            if self.session.run.state == "failed" or self.session.next_run:
                raise ValueError("Only the engine can save, and it has left this run.")
            if path.exists() and path not in warned:
                warned.add(path)
                raise ValueError(f"{path} exists. Press enter again to replace it.")
            self.link.send(ask(str(path)))
            self.session.notice = f"Saving {path}…"

        self._open(Ask(title, about, accept, text=f"{Path(self.plan.model).stem}.{suffix}"))

    def help(self) -> None:
        two = self.app.size.width >= 150
        width = min(self.app.size.width - 8, 70)
        groups = [
            [
                heading(name, width),
                *table(
                    [
                        ([Span(" ".join(c.shown_keys).ljust(11), "accent")], [Span(c.help)])
                        for c in commands
                    ],
                    width,
                ),
            ]
            for name, commands in COMMANDS.items()
        ]
        marks: Line = [
            s
            for name, mark in MARKS.items()
            if name
            for s in (mark, Span(f"{name.replace('noted', 'new fact or region')}  "))
        ]
        verdicts = [Span(f"{VERDICT_SIGNS[name]} {name}  ", name) for name in _VERDICTS]
        wires = [Span("◣ ", "region"), Span("a region  • a drawn wire  ↑name a far one  ╎ goes on")]
        legend = [heading("Signs", width), marks, verdicts, wires]
        step, views, look, compare, values, stop, learn, run = groups
        if two:
            lines = beside(
                [stack(step, views, stop, learn, run), stack(look, compare, values, legend)]
            )
        else:
            lines = stack(*groups, legend)
        self._open(Notes("Keys", lines))


def _assignments(text: str, names: Sequence[str]) -> dict[str, str]:
    """Names and formulas may hold spaces, so each value runs up to the next known `NAME=`."""
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    stray, *parts = re.split(rf"(?<!\S)({known})\s*=", text)
    if stray.strip() or any("=" in re.sub(known, "", value) for value in parts[1::2]):
        raise ValueError(f"Write each as NAME=…, with one of: {', '.join(names)}")
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
