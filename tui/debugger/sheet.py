"""The one widget on which frames are shown, and the themes that go with the palette."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import App
from textual.geometry import Region
from textual.strip import Strip
from textual.theme import Theme
from textual.widget import Widget

from ..draw.palette import Look, style_of
from ..draw.text import ClickTarget, Line, cells, printable, segments


def _theme(look: Look) -> Theme:
    def colour(role: str, ground: bool = False) -> str:
        style = style_of(role, look)
        chosen = style.bgcolor if ground else style.color
        return chosen.get_truecolor().hex if chosen else ""

    return Theme(
        f"patchstep-{look}",
        primary=colour("accent"),
        accent=colour("accent"),
        foreground=colour("plain"),
        background=colour("page", ground=True),
        surface=colour("bar", ground=True),
        panel=colour("bar", ground=True),
        dark=look == "dark",
        variables={
            "block-cursor-background": colour("cursor", ground=True),
            "block-cursor-foreground": colour("strong"),
            "block-cursor-blurred-background": colour("cursor", ground=True),
            "block-cursor-blurred-foreground": colour("strong"),
            "block-cursor-blurred-text-style": "bold",
            "scrollbar": colour("faint"),
            "scrollbar-background": colour("bar", ground=True),
        },
    )


THEMES = _theme("dark"), _theme("light")


def look_of(app: App[None]) -> Look:
    if app.no_color:
        return "colourless"
    return "dark" if app.current_theme.dark else "light"


def as_text(line: Line, look: Look) -> Text:
    """For textual's own widgets, which bring their own background."""
    return Text.assemble(
        *((printable(text), style_of(role, look, ground=False)) for text, role, _ in line),
        no_wrap=True,
        overflow="ellipsis",
    )


class Sheet(Widget):
    """Shows lines, and repaints only those that have changed."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.lines: Sequence[Line] = []
        self._look: Look = "dark"
        self._width = 0

    def show(self, lines: Sequence[Line], look: Look, width: int) -> None:
        """Each line is `width` cells long."""
        if (len(lines), look, width) != (len(self.lines), self._look, self._width):
            self.refresh()
        else:
            changed = (y for y, line in enumerate(lines) if line != self.lines[y])
            if regions := [Region(0, y, width, 1) for y in changed]:
                self.refresh(*regions)
        self.lines, self._look, self._width = lines, look, width

    def render_lines(self, crop: Region) -> list[Strip]:
        # The lines are final, so textual's pass for padding, tints and filters is left out.
        strips = (
            Strip(segments(line, self._look), self._width)
            for line in self.lines[crop.y : crop.bottom]
        )
        cropped = [strip.crop_extend(crop.x, crop.right, None) for strip in strips]
        return cropped + [Strip.blank(crop.width)] * (crop.height - len(cropped))

    def link_at(self, x: int, y: int) -> tuple[ClickTarget, int] | None:
        """The link in a cell, and how far into its first span on that row the cell is."""
        starts: dict[ClickTarget | None, int] = {}
        column = 0
        for text, _, link in self.lines[y] if y < len(self.lines) else ():
            starts.setdefault(link, column)
            column += cells(text)
            if x < column:
                return link and (link, x - starts[link])
        return None
