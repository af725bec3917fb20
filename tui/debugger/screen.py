"""The debugger's screen: it turns keys and clicks into moves, and paints the frame."""

from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from ..trace.messages import Question
from .command import Prompt
from .frame import SIDEBAR, Frame
from .keys import ALL
from .session import Session
from .sheet import THEMES, Sheet, look_of
from .views import VIEWS
from .views.model import show_place
from .views.timeline import click_row

SECONDS_PER_STEP = 0.7


class Stepper(Screen[None], inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(command.keys, f"command({number})", show=False)
        for number, command in enumerate(ALL)
    ]

    def __init__(
        self, debugger: App[None], session: Session, ask: Callable[[Question], None]
    ) -> None:
        super().__init__()
        self.session = session
        self._debugger = debugger
        self._ask = ask
        self.sheet = Sheet()
        self._frame = Frame(session, 0, 0)

    def compose(self) -> ComposeResult:
        yield self.sheet

    def on_mount(self) -> None:
        self._player = self.set_interval(SECONDS_PER_STEP, self._play_on)
        self._debugger.theme_changed_signal.subscribe(self, lambda _: self.paint())
        self.paint()

    def on_resize(self) -> None:
        self.paint()

    def paint(self) -> None:
        width, height = self._debugger.size
        self._frame = Frame(self.session, width, height)
        self.sheet.show(self._frame.lines, look_of(self._debugger), width)
        self._frame.on_shown(self.session)
        if question := self._frame.page.question:
            self._ask(question)

    async def action_command(self, number: int) -> None:
        session, run = self.session, ALL[number].run
        playing = session.playing
        session.notice, session.scroll.follow = "", True
        if action := self._frame.page.actions.get(ALL[number].key):
            self._follow_up(action.run())
        elif isinstance(run, str):
            await self.run_action(run)
        else:
            self._follow_up(run(session))
        if session.playing == playing:  # any other key stops autoplay
            session.playing = 0
        else:
            self._player.reset()
        self.paint()

    def _follow_up(self, result: object) -> None:
        if isinstance(result, Prompt):
            from .dialogs import Ask  # its widgets are not needed for the first frame

            self._debugger.push_screen(Ask(*result), lambda _: self.paint())

    def action_move(self, by: int) -> None:
        if self._frame.page.move:
            self._frame.page.move(by)
        else:
            self.session.scroll.by(by)

    def action_page(self, direction: int) -> None:
        rows = direction * max(self._frame.body_height - 2, 1)
        if self.session.view in ("graph", "steps"):
            self.action_move(rows)
            self.session.scroll.top += rows
        else:
            self.session.scroll.by(rows)

    def action_switch_theme(self) -> None:
        self._debugger.theme = THEMES[self._debugger.current_theme.dark].name

    def _play_on(self) -> None:
        if self.session.playing:
            self.session.play_on()
            self.paint()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -1)

    def _wheel(self, event: events.MouseEvent, direction: int) -> None:
        if event.screen_y == 0 or (self._frame.sidebar and event.screen_x < SIDEBAR):
            self.session.advance(direction)
        else:
            self.session.scroll.by(3 * direction)
        self.paint()

    async def on_click(self, event: events.Click) -> None:
        session = self.session
        session.notice, session.scroll.follow = "", True
        match self.sheet.link_at(int(event.screen_x), int(event.screen_y)):
            case ("node", id), _:
                session.cursor.select(id)
                if event.chain > 1:
                    session.show("node")
            case ("step", number), _:
                session.go(number)
            case ("track", width), column:
                session.go(round(column / (width - 1) * session.cursor.last))
            case ("item", number), _ if self._frame.page.click:
                self._frame.page.click(number, event.chain)
            case ("place", first), _:
                show_place(session, first)
            case ("row", index), _:
                click_row(session, index)
            case ("view", index), _:
                session.show(list(VIEWS)[index])
            case ("side", side), _ if side != session.cursor.side:
                session.cursor.flip()
            case ("command", number), _:
                await self.action_command(number)
            case _:
                pass
        self.paint()
