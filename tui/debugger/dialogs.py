"""The three kinds of dialog: a question with suggestions, a list of switches, and a text."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from ..draw.palette import Look
from ..draw.text import Line, Span, printable
from .command import MenuItem
from .sheet import as_text, look_of


class Dialog(ModalScreen[None]):
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 50%; }
    Dialog > Vertical {
        width: 100; max-width: 96%; height: auto; max-height: 92%; padding: 0 1;
        border: round $primary; border-title-style: bold; background: $surface;
        border-subtitle-color: $text-muted;
    }
    Dialog Input, Dialog Input:focus {
        border: none; height: 1; padding: 0 1; background: $background;
    }
    Dialog OptionList, Dialog OptionList:focus, Dialog VerticalScroll {
        border: none; padding: 0; height: auto; max-height: 70vh; background: $surface;
        background-tint: 0%; scrollbar-size-vertical: 1; text-wrap: nowrap; text-overflow: ellipsis;
    }
    Ask OptionList { max-height: 55vh; }  /* leaves room for a note of a few lines */
    Dialog #note { height: auto; color: $primary; }
    Dialog #about { color: $text-muted; }
    Dialog #about.complaint { color: $text-error; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, title: str, keys: str) -> None:
        super().__init__()
        self.look: Look = look_of(self.app)  # pyright: ignore[reportUnknownArgumentType]
        self.box = Vertical()
        self.box.border_title, self.box.border_subtitle = title, keys


class Ask(Dialog):
    """`accept` gets the highlighted choice, or else the text, and may raise ValueError."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "highlight(1)"),
        Binding("up", "highlight(-1)"),
        Binding("pagedown", "highlight(10)"),
        Binding("pageup", "highlight(-10)"),
    ]

    def __init__(
        self,
        title: str,
        about: str,
        accept: Callable[[str], object],
        choices: Callable[[str], Sequence[MenuItem]] = lambda _: (),
        text: str = "",
    ) -> None:
        super().__init__(title, "enter accepts · esc cancels")
        self._about, self._accept, self._source = about, accept, choices
        self._input = Input(text)
        self._list = OptionList()
        self._note = Static(id="note")
        self._list.can_focus = False
        self._choices: Sequence[MenuItem] = ()
        self._listed_for: str | None = None
        self.first = 0  # the choice that is highlighted while nothing is typed

    def compose(self) -> ComposeResult:
        with self.box:
            yield Static(Text(printable(self._about)), id="about")
            yield self._input
            yield self._list
            yield self._note

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        if self._listed_for != self._input.value:
            self._listed_for = self._input.value
            self._choices = self._source(self._input.value.strip())
            self._list.set_options(as_text(choice.line, self.look) for choice in self._choices)
            first = 0 if self._input.value else self.first
            self._list.highlighted = first if self._choices else None

    def action_highlight(self, by: int) -> None:
        if self._choices:
            self._list.highlighted = (self._list.highlighted or 0) + by

    def on_option_list_option_highlighted(self) -> None:
        at = self._list.highlighted
        self._note.update(Text("" if at is None else printable(self._choices[at].note)))

    def on_input_submitted(self) -> None:
        self.on_input_changed()
        at = self._list.highlighted
        self._submit(self._input.value.strip() if at is None else self._choices[at].value)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._submit(self._choices[event.option_index].value)

    def _submit(self, value: str) -> None:
        try:
            self._accept(value)
        except ValueError as complaint:
            self.query_one("#about", Static).add_class("complaint").update(
                Text(printable(str(complaint)))
            )
        else:
            self.dismiss()


class Switches(Dialog):
    """`accept` gets the values of those that are off."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "switch"),
        Binding("enter", "accept", priority=True),
        Binding("j", "highlight(1)"),
        Binding("k", "highlight(-1)"),
    ]

    def __init__(
        self,
        title: str,
        accept: Callable[[list[str]], object],
        choices: Sequence[MenuItem],
        off: Sequence[str],
    ) -> None:
        super().__init__(title, "space switches · enter reruns · esc cancels")
        self._accept, self._choices, self._off = accept, choices, list(off)
        self._list = OptionList(*map(self._prompt, choices))

    def compose(self) -> ComposeResult:
        with self.box:
            yield self._list

    def _prompt(self, choice: MenuItem) -> Text:
        switch = Span("[ ] ", "muted") if choice.value in self._off else Span("[x] ", "added")
        return as_text([switch, *choice.line], self.look)

    def action_highlight(self, by: int) -> None:
        self._list.highlighted = (self._list.highlighted or 0) + by

    def on_option_list_option_selected(self) -> None:
        self.action_switch()

    def action_switch(self) -> None:
        value = self._choices[self._list.highlighted or 0].value
        if value in self._off:
            self._off.remove(value)
        else:
            self._off.append(value)
        for index, choice in enumerate(self._choices):
            if choice.value == value:
                self._list.replace_option_prompt_at_index(index, self._prompt(choice))

    def action_accept(self) -> None:
        self._accept(self._off)
        self.dismiss()


class Notes(Dialog):
    DEFAULT_CSS = """
    Notes > Vertical, Notes Static { width: auto; }
    Notes VerticalScroll { width: auto; max-height: 84vh; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark,enter", "dismiss"),
        Binding("q", "app.quit"),
        Binding("j", "scroll(1)"),
        Binding("k", "scroll(-1)"),
    ]

    def __init__(self, title: str, lines: Sequence[Line]) -> None:
        super().__init__(title, "↑ ↓ scroll · esc closes")
        self._lines = lines

    def compose(self) -> ComposeResult:
        with self.box, VerticalScroll():
            yield Static(Text("\n").join(as_text(line, self.look) for line in self._lines))

    def action_scroll(self, rows: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=rows, animate=False)
