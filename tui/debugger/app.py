"""The application: it keeps the engine running, and the screen up to date with it."""

import gc
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from textual import events
from textual.app import App, SystemCommand
from textual.message import Message
from textual.screen import Screen

from ..commands.signals import on_stopping_signals, status_after
from ..commands.status import Status
from ..draw.text import count
from ..lending import Borrower
from ..plan import Plan
from ..trace.messages import (
    Answered,
    Failed,
    FilesRead,
    Printed,
    Question,
    SaveGraph,
    SaveReproducer,
)
from .copying import copy_prompt
from .keys import ALL
from .link import Link
from .run import Run
from .screen import Stepper
from .session import Session
from .sheet import THEMES
from .watching import FileWatch

if TYPE_CHECKING:
    from .prompts import Prompts

_SLICE = 0.003  # seconds spent on the engine's news before keys get a turn
_PROGRESS_EVERY = 0.25  # seconds between frames that show only progress
_TOAST_SECONDS = 60  # time enough to select its text by hand


class News(Message):
    """The engine has sent something."""


class Debugger(App[None]):
    TITLE = "patchstep"

    def __init__(self, link: Link, plan: Plan | None, step: int | None = None) -> None:
        """`link` has been started on the plan already. `step` is where to go once it exists."""
        super().__init__()
        self.link = link
        self.exit_message = ""  # to print once the terminal is given back
        self.exit_output = ""  # of a run that did not start, to print before that
        self.session = Session(plan)
        self.stepper = Stepper(self, self.session, self._send_question)
        self.session.next_run = self.session.run if plan else None
        self._plan = plan  # the one that the engine is on
        self._watch = plan and FileWatch(plan)
        self._from_command_line = plan is not None
        self._alerted = self._stale = self._has_toast = False
        self._signal = 0
        self._awaited_step = step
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

    async def on_event(self, event: events.Event) -> None:
        moves = events.Key, events.MouseDown, events.MouseScrollDown, events.MouseScrollUp
        if self._awaited_step is not None and isinstance(event, moves):
            self._awaited_step, self.session.notice, self._stale = None, "", True
        if self._has_toast and isinstance(event, events.Key):  # it goes as a notice does
            self._has_toast = False
            self.clear_notifications()
        await super().on_event(event)

    @property
    def prompts(self) -> "Prompts":
        from .prompts import Prompts  # its widgets are not needed for the first frame

        return Prompts(self, self.stepper, self.link, self.start)

    def action_prompt(self, name: str) -> None:
        if self.session.run.loaded or name in ("open_model", "help"):
            getattr(self.prompts, name)()

    def action_copy(self) -> None:
        if self.session.run.loaded:
            from .dialogs import Ask  # its widgets are not needed for the first frame

            prompt = copy_prompt(self.session, self._copy)
            self.push_screen(Ask(*prompt), lambda _: self.stepper.paint())

    def _copy(self, text: str) -> None:
        """The text is shown whole too, since some terminals ignore the request."""
        self.copy_to_clipboard(text)
        notice = f"Copied: {text}"
        if cell_len(notice) < self.size.width:
            self.session.notice = notice
        else:
            self._has_toast = True
            self.notify(text, title="Copied", timeout=_TOAST_SECONDS, markup=False)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for number, command in enumerate(ALL):
            run = partial(self.stepper.action_command, number)
            yield SystemCommand(command.help, " ".join(command.shown_keys).replace("[", "\\["), run)

    def start(self, plan: Plan) -> None:
        """The last run stays on the screen until this one can take its place."""
        if plan.in_memory:
            self.session.notice = "Only the program that made this timeline can run it again."
            self.stepper.paint()
            return
        self._plan, self._from_command_line = plan, False
        self._watch = FileWatch(plan)
        self.link.start(plan)
        self.session.next_run = Run()
        if self.session.run.loaded is None:
            self.session.plan, self.session.cursor.run = plan, self.session.next_run
        self.stepper.paint()

    def action_rerun(self) -> None:
        if plan := self.session.plan:
            self.start(plan)

    def stop_soon(self, number: int) -> None:
        """For a signal's handler, which may run in the middle of anything."""
        self._signal = number

    def _tick(self) -> None:
        run = self.session.next_run or self.session.run
        if self._signal:
            self.exit_message = f"interrupted {self.session.run.findings_so_far()}"
            self.exit(return_code=status_after(self._signal))
        elif self._watch and self._watch.is_due(run.state in ("loading", "running")):
            self.action_rerun()
        elif self._stale:
            self._stale = False
            self.stepper.paint()

    def _alert(self) -> None:
        if not self._alerted:
            self._alerted = True
            self.post_message(News())

    def on_news(self) -> None:
        session = self.session
        run = session.next_run or session.run
        deadline = monotonic() + _SLICE
        state, urgent = (run.state, session.run), False
        self._alerted = False
        while (message := self.link.receive()) is not None:
            run.take(message)
            match message:
                case Failed() if run.loaded is None:
                    self._refuse(message)
                case Failed(_, Status.BAD_INPUT) if not run.steps:
                    self._refuse(message)
                case FilesRead(paths) if self._watch:
                    self._watch.add(paths)
                case Answered(SaveGraph() | SaveReproducer(), reply):
                    session.notice = str(reply)
                case _:
                    pass
            urgent |= isinstance(message, Answered)
            session.catch_up()
            if monotonic() > deadline:
                self._alerted = True
                self.set_timer(_SLICE / 3, self.on_news)
                break
        gc.freeze()  # collections that walk a large trace would delay keys
        if self._plan and session.next_run and run.loaded:
            same_model = session.plan and session.plan.model == self._plan.model
            number = session.cursor.place_in(run) if same_model else 0
            if number is not None:
                session.adopt(self._plan, run, number)
        session.catch_up()
        if self._awaited_step is not None:
            urgent |= self._approach(self._awaited_step)
        self._stale = True
        if urgent or state != (run.state, session.run):
            self.stepper.paint()
        while self.link.borrowers:
            self._lend_terminal(self.link.borrowers.popleft())

    def _lend_terminal(self, borrower: Borrower) -> None:
        """The screen stands still while pdb has the terminal."""

        def pass_on(number: int) -> None:
            with suppress(ProcessLookupError):
                if number == signal.SIGINT:  # the terminal sends Ctrl-C only to this process
                    os.kill(borrower.pid, number)
                else:
                    self.stop_soon(number)
                    os.kill(borrower.pid, signal.SIGKILL)

        with borrower.line, self.suspend(), on_stopping_signals(pass_on):
            print("patchstep: stopped at a breakpoint; c goes back to the debugger", flush=True)
            borrower.lend([0, 1, 1])

    def _approach(self, step: int) -> bool:
        """Go to the step that the command line asks for, or wait. Returns whether that is over."""
        session = self.session
        run, last = session.run, session.cursor.last
        if run.state == "loading" or (run.state == "running" and last < step):
            session.notice = f"Waiting for step {step}. Any key takes over."
            return False
        self._awaited_step, session.notice = None, ""
        if step and last:
            session.show("patch")
            session.go(step)
        if last < step:
            ending = "failed" if run.state == "failed" else "ended"
            session.notice = (
                f"There is no step {step}: the run {ending} after {count(last, 'step')}."
            )
        return True

    def _refuse(self, failure: Failed) -> None:
        """The run did not start: end as the command line would, unless there is more to see."""
        if self._from_command_line:
            self.exit_message = failure.reason
            self.exit_output = self.session.run.printed
            self.exit(return_code=failure.status)
        else:
            self.link.stop()
            if (refused := self.session.next_run) and refused is not self.session.run:
                self.session.run.take(Printed(refused.printed))
            self.session.run.take(failure)
            self.session.next_run = None

    def _send_question(self, question: Question) -> None:
        if self.session.next_run is None and self.session.run.ask(question):
            self.link.send(question)
