"""Driving the debugger under textual's pilot, with no other process."""

import asyncio
import functools
from collections import deque
from contextlib import asynccontextmanager, redirect_stdout
from tempfile import NamedTemporaryFile

from textual import events

from patchstep.tui.debugger.app import Debugger
from patchstep.tui.draw.text import Drawing
from patchstep.tui.engine import Engine
from patchstep.tui.transcript import Transcript


class InProcessLink:
    """Stands in for the link: the engine runs to its end at once, in this process."""

    def __init__(self, engine=Engine):
        self.make_engine = engine
        self.on_arrival = lambda: None
        self.plans = []
        self.inbox, self.borrowers = deque(), deque()

    def deliver(self, message):
        self.inbox.append(message)
        self.on_arrival()

    def start(self, plan):
        self.plans.append(plan)
        self.inbox.clear()
        self.engine = self.make_engine(self.deliver)
        with (
            NamedTemporaryFile("w", buffering=1) as sink,
            open(sink.name, "rb", buffering=0) as log,
            redirect_stdout(sink),
        ):
            self.engine.transcript = Transcript(log)
            self.engine.run(plan)

    def stop(self):
        self.inbox.clear()

    def send(self, question):
        self.engine.answer(question)

    def receive(self):
        return self.inbox.popleft() if self.inbox else None


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.link, self.session = app, pilot, app.link, app.session

    @property
    def screen(self):
        return str(Drawing(self.app.stepper.sheet.lines))

    async def settle(self):
        quiet = 0
        while quiet < 3:  # a key, the dialog that it closes, and the answer that this sends for
            await self.pilot.pause(0)
            quiet = 0 if self.link.inbox else quiet + 1

    async def press(self, *keys):
        """As `pilot.press`, without its wait for an idle processor after each key."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
            await self.settle()
        return self.screen

    async def answer(self, text):
        """Replace the text of the open dialog, and accept it."""
        self.app.screen.query_one("Input").value = text
        return await self.press("enter")

    async def click(self, text, row=None, times=1):
        rows = self.screen.splitlines()
        row = next(y for y, line in enumerate(rows) if text in line) if row is None else row
        await self.pilot.click(offset=(rows[row].index(text), row), times=times)
        return self.screen


@asynccontextmanager
async def debugging(plan, size=(80, 24), engine=Engine, step=None):
    link = InProcessLink(engine)
    if plan is not None:
        link.start(plan)
    app = Debugger(link, plan, step)
    async with app.run_test(size=size) as pilot:
        user = User(app, pilot)
        await user.settle()
        yield user


def piloted(test):
    """Lets pytest run an async test."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run
