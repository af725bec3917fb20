"""Every command, once: its keys, its help and its place in the footer all come from here."""

from collections.abc import Callable, Mapping

from . import copying, exercise
from .command import Action, Command, Trait
from .session import Session
from .views import VIEW_KEYS, VIEWS, changes, model, values
from .views.graph import fold_level, fold_minor, fold_scope
from .views.timeline import fold_group


def _in(*views: str) -> Callable[[Session], bool]:
    return lambda session: session.view in views


def _has_parts(session: Session) -> bool:
    several = session.cursor.step is not None and len(session.cursor.step.changes) > 1
    return session.view == "values" or (several and session.view in ("patch", "code"))


def _is_over(session: Session) -> bool:
    cursor = session.cursor
    return session.run.loaded is None or bool(
        session.teaching.tutor and cursor.number == cursor.last
    )


def _has_grid(session: Session) -> bool:
    wire = session.cursor.wire
    return session.view == "picture" and bool(wire and session.cursor.graph.wire(wire).region)


def _fold(session: Session, close: bool) -> None:
    (fold_scope if session.view == "graph" else fold_group)(session, close)


def _detail(session: Session, by: int) -> None:
    if session.view == "graph":
        fold_level(session, by)
    else:
        session.widen(by)


def _enter(session: Session) -> None:
    if session.view == "steps" and session.options.group:
        fold_group(session, session.options.group.is_open(session.cursor.number))
    else:
        session.show("patch" if session.view in ("steps", "node") else "node")


def _back(session: Session) -> None:
    if session.options.filter:
        session.options.filter = ""
    else:
        session.show("patch")


def _why_not(session: Session) -> None:
    session.show("node")
    session.options.asks_why_not = True


def _switch_lesson(session: Session) -> None:
    session.teaching.shows_lesson = not session.teaching.shows_lesson
    if session.teaching.tutor is None:
        session.notice = "There is no lesson beside this model."


def _switch_pauses(session: Session) -> None:
    teaching = session.teaching
    teaching.pauses, teaching.paused = not teaching.pauses, False
    session.notice = "n now pauses at each question." if teaching.pauses else "n no longer pauses."


def _view_command(view: str) -> Command:
    def offered(session: Session) -> object:
        step = session.cursor.step
        if view == "cost":
            return session.run.is_conversion and session.view != "cost"
        return view == "picture" and session.view == "patch" and step and step.picture

    about = f"{view.title()}: {VIEWS[view].help}"
    return Command(VIEW_KEYS[view], about, lambda session: session.show(view), view, offered)


COMMANDS: dict[str, list[Command]] = {
    "Step": [
        Command("n,right,l", "Next step", lambda s: s.advance(1), "next", urgent=True),
        Command("p,left,h", "Previous step", lambda s: s.advance(-1), "back", urgent=True),
        Command("N", "Step over a pass", lambda s: s.over_pass(1)),
        Command("P", "Step back over a pass", lambda s: s.over_pass(-1)),
        Command("g,home", "Go to the model as loaded", lambda s: s.go(0)),
        Command("G,end", "Go to the last step", lambda s: s.go(s.cursor.last)),
        Command(":", "Go to a step by number", "app.prompt('go_to')"),
        Command(
            "f",
            "First finding: the gravest broken or doubtful step, or else the costliest",
            lambda s: s.to_fault(),
            "fault",
            lambda s: s.run.faults,
        ),
        Command("F", "Last broken step, or else doubtful", lambda s: s.to_fault(last=True)),
        Command("a", "Autoplay", lambda s: s.play(1)),
        Command("A", "Autoplay backward", lambda s: s.play(-1)),
    ],
    "Views": [_view_command(view) for view in VIEWS],
    "Look": [
        Command(
            "space",
            "Switch between before and after",
            lambda s: s.cursor.flip(),
            "before/after",
            "one side",
        ),
        Command(
            "]",
            "Next patch of a shared step, sample, repeat, body or measure",
            lambda s: s.turn_part(1),
            "more",
            _has_parts,
        ),
        Command("[", "Previous patch, sample, repeat, body or measure", lambda s: s.turn_part(-1)),
        Command(
            "j,down",
            "Next node, block or row; scroll down",
            "move(1)",
            "select",
            _in("patch", "graph", "steps"),
        ),
        Command("k,up", "Previous node, block or row; scroll up", "move(-1)"),
        Command("pagedown,ctrl+d", "Page down; in Changes, the next list", "page(1)"),
        Command("pageup,ctrl+u", "Page up; in Changes, the previous list", "page(-1)"),
        Command(
            "L,shift+right",
            "Scroll right; in Values, the next column",
            lambda s: s.scroll.by(0, 16),
            "right",
            "too wide",
        ),
        Command(
            "H,shift+left",
            "Scroll left; in Values, the previous column",
            lambda s: s.scroll.by(0, -16),
        ),
        Command(
            "enter",
            "Open the node, block, body or row; in Values, an input",
            _enter,
            "inspect",
            _in("patch", "graph"),
        ),
        Command(
            "escape",
            "Out of a block, body, filter, span or expression; else back to the patch",
            _back,
        ),
        Command(
            "u",
            "Up the wire, to a producer",
            lambda s: s.along_wire(-1),
            "producer",
            _in("graph", "node", "values"),
        ),
        Command(
            "d",
            "Down the wire, to a consumer",
            lambda s: s.along_wire(1),
            "consumer",
            _in("graph", "node", "values"),
        ),
        Command("tab", "Another producer, consumer or output", lambda s: s.cursor.next_fork()),
        Command("/", "Find a node by name or op; in Steps, filter", "app.prompt('find')", "find"),
        Command("y", "Why not here? Each rule's reason for declining", _why_not),
        Command(
            "+,=",
            "More neighbours; in Graph, open a level of scopes; in Values, zoom in",
            lambda s: _detail(s, 1),
            "wider",
            lambda s: s.cursor.number and s.view == "patch",
        ),
        Command(
            "-",
            "Fewer neighbours; in Graph, fold a level of scopes; in Values, zoom out",
            lambda s: _detail(s, -1),
        ),
        Command(
            "z",
            "Fold the pass, rule or scope; in Values, the next plane",
            lambda s: _fold(s, True),
            "fold",
            _in("graph", "steps"),
        ),
        Command(
            "Z",
            "Unfold it; in Values, the previous plane",
            lambda s: _fold(s, False),
            "unfold",
            _in("graph", "steps"),
        ),
        Command(
            "m",
            "Show or fold constants and shape arithmetic in Graph",
            fold_minor,
            "constants",
            _in("graph"),
        ),
        Command(
            "x",
            "Choose the axes of a heat map, or the axes and sizes of a region's grid",
            "app.prompt('choose_grid')",
            "axes",
            _has_grid,
        ),
    ],
    "Compare": [*model.COMMANDS, *changes.COMMANDS],
    "Values": [*values.COMMANDS, *copying.COMMANDS],
    "Stop": [
        Command("b", "Set or remove a breakpoint", "app.prompt('breakpoints')", "breakpoint"),
        Command(
            "w",
            "Watch the selected wire, or stop watching",
            lambda s: s.stops.toggle_watch(s.cursor),
            "watch",
        ),
        Command(
            "c",
            "Continue to a breakpoint or a watched change",
            lambda s: s.resume(1),
            "continue",
            lambda s: s.stops.breakpoints or s.stops.watches,
            urgent=True,
        ),
        Command("C", "Continue backward", lambda s: s.resume(-1)),
    ],
    "Learn": [
        Command(
            "i",
            "Hide or show the lesson's notes",
            _switch_lesson,
            "lesson",
            lambda s: s.teaching.tutor,
        ),
        Command("I", "Pause at the lesson's questions, or stop that", _switch_pauses),
        Command(
            "X",
            "In an exercise, guess that this step is the broken one",
            exercise.guess,
            "guess",
            exercise.is_open,
            urgent=True,
        ),
        Command(
            "U",
            "Give up the exercise, and go to its broken step",
            exercise.give_up,
            "give up",
            exercise.is_open,
            urgent=True,
        ),
    ],
    "Run": [
        Command(
            "r",
            "Switch passes and rules on and off",
            "app.prompt('choose_rules')",
            "rules",
            lambda s: s.run.opened.passes,
        ),
        Command("s", "Change the sizes or the seed", "app.prompt('choose_samples')"),
        Command(
            "R", "Run again", "app.rerun", "rerun", lambda s: s.run.state == "failed", urgent=True
        ),
        Command(
            "o",
            "Open another model",
            "app.prompt('open_model')",
            "other model",
            _is_over,
            urgent=True,
        ),
        Command("e", "Save this step's graph as ONNX", "app.prompt('save_graph')"),
        Command("E", "Save this step's reproducer", "app.prompt('save_reproducer')"),
        Command("t", "Switch between the dark and the light theme", "switch_theme"),
        Command("ctrl+p", "Command palette", "app.command_palette", "commands"),
        Command("?", "Help", "app.prompt('help')", "help"),
        Command("q,ctrl+c", "Quit", "app.quit", "quit"),
    ],
}
ALL = [command for group in COMMANDS.values() for command in group]
_NUMBERS = {command.keys: number for number, command in enumerate(ALL)}


def hints(
    session: Session, traits: set[Trait], actions: Mapping[str, Action]
) -> list[tuple[str, str, int]]:
    """For the footer: each key that applies, its label, and the number of its command."""
    usable = ALL if session.run.loaded else COMMANDS["Run"]
    labels = {
        command.keys: actions[command.key].hint
        if command.key in actions
        else command.hint * bool(command.is_offered(session, traits))
        for command in usable
    }
    offered = [command for command in usable if labels[command.keys]]
    places = {key: at for at, key in enumerate(actions)}  # a page lists its main keys first
    offered.sort(key=lambda command: (not command.urgent, places.get(command.key, len(places))))
    return [(each.shown_keys[0], labels[each.keys], _NUMBERS[each.keys]) for each in offered]
