"""The application: it keeps the engine running, and the screen up to date with it."""

import gc
from collections.abc import Iterable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from textual.app import App, SystemCommand
from textual.message import Message
from textual.screen import Screen

from ..plan import Plan
from ..trace.messages import Answer, Failed, Loaded, SaveGraph, SaveReproducer
from .keys import ALL
from .link import Link
from .run import Run
from .screen import Stepper
from .session import Session
from .sheet import THEMES

if TYPE_CHECKING:
    from .prompts import Prompts

_SLICE = 0.003  # seconds spent on the engine's news before keys get a turn
_PROGRESS_EVERY = 0.25  # seconds between frames that show only progress


class News(Message):
    """The engine has sent something."""


class Debugger(App[None]):
    TITLE = "patchstep"

    def __init__(self, link: Link, plan: Plan | None) -> None:
        """`link` has been started on the plan already."""
        super().__init__()
        self.link = link
        self.farewell = ""  # to print once the terminal is given back
        self.session = Session(plan)
        self.stepper = Stepper(self, self.session, self._send_question)
        self._run = self.session.run  # the one that the engine is on; shown once it has loaded
        self._run_plan = plan
        self._stamps = self._file_stamps()
        self._first = plan is not None
        self._alerted = self._stale = False
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = THEMES[0].name

    def get_default_screen(self) -> Screen[None]:
        return self.stepper

    def on_mount(self) -> None:
        self.link.on_arrival = self._alert
        self.set_interval(_PROGRESS_EVERY, self._tick)
        self._alert()
        if self.session.plan is None:
            self.prompts.open_model()

    @property
    def prompts(self) -> "Prompts":
        from .prompts import Prompts  # its widgets are not needed for the first frame

        return Prompts(self)

    def action_prompt(self, name: str) -> None:
        if self.session.run.loaded or name in ("open_model", "help"):
            getattr(self.prompts, name)()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for number, command in enumerate(ALL):
            run = partial(self.stepper.action_command, number)
            yield SystemCommand(command.help, " ".join(command.shown_keys).replace("[", "\\["), run)

    def start(self, plan: Plan) -> None:
        """The last run stays on the screen until this one has loaded."""
        self._run, self._run_plan, self._first = Run(), plan, False
        self.link.start(plan)
        if self.session.run.loaded is None:
            self.session.plan, self.session.run = plan, self._run
        self.session.notice = f"Running {plan.model}…"
        self._stamps = self._file_stamps()
        self.stepper.paint()

    def action_rerun(self) -> None:
        if plan := self.session.plan:
            self.start(plan)

    def _file_stamps(self) -> list[int | None]:
        plan = self._run_plan
        paths = (plan.pass_files or (plan.sample.pass_files if plan.sample else ())) if plan else ()
        return [path.stat().st_mtime_ns if path.is_file() else None for path in paths]

    def _tick(self) -> None:
        stamps = self._file_stamps()
        if stamps != self._stamps and None not in stamps:  # some editors remove, then write
            self.action_rerun()
        elif self._stale:
            self._stale = False
            self.stepper.paint()

    def _alert(self) -> None:
        if not self._alerted:
            self._alerted = True
            self.post_message(News())

    def on_news(self) -> None:
        session, run = self.session, self._run
        deadline = monotonic() + _SLICE
        state, urgent = (run.state, session.number), False
        self._alerted = False
        while (message := self.link.receive()) is not None:
            run.take(message)
            match message:
                case Loaded():
                    self._show(run)
                case Failed(reason, status) if run.loaded is None:
                    self._refuse(reason, status)
                case Answer(SaveGraph() | SaveReproducer(), reply):
                    session.notice = str(reply)
                case _:
                    pass
            urgent |= isinstance(message, Answer)
            if monotonic() > deadline:
                self._alerted = True
                self.set_timer(_SLICE / 3, self.on_news)
                break
        gc.freeze()  # a trace has no cycles, and collections that walk it would delay keys
        if run is session.run and run.loaded:
            session.catch_up()
        self._stale = True
        if urgent or state != (run.state, session.number):
            self.stepper.paint()

    def _show(self, run: Run) -> None:
        session = self.session
        if self.session.plan and self._run_plan and self.session.plan.model != self._run_plan.model:
            session.forget_model()
        self.session.plan, session.notice = self._run_plan, ""
        session.adopt(run)

    def _refuse(self, reason: str, status: int) -> None:
        """The model did not load: end as the command line would, unless there is more to see."""
        if self._first:
            self.farewell = reason
            self.exit(return_code=status)
        else:
            self.session.run.take(Failed(reason, status))
            self.session.notice = ""

    def _send_question(self) -> None:
        if self._run is self.session.run and (question := self._run.next_question()):
            self.link.send(question)
