"""What each role looks like. A drawing names roles, and never rests its meaning on them alone."""

from functools import cache
from typing import Literal, NamedTuple

from rich.style import Style

Look = Literal["terminal", "colourless", "dark", "light"]


class Styles(NamedTuple):
    terminal: str  # the user's own sixteen colours, for printed output
    dark: str
    light: str


ROLES = {
    "plain": Styles("none", "#d0d4dc", "#2b303b"),
    "strong": Styles("bold", "bold #f0f2f6", "bold #14171d"),
    "muted": Styles("dim", "#8a92a3", "#666e7d"),
    "faint": Styles("dim", "#4d5464", "#b3b9c4"),
    "wire": Styles("dim", "#737c8f", "#858d9c"),
    "accent": Styles("bold blue", "bold #7fb4f5", "bold #1b62c4"),
    "fact": Styles("cyan", "#72b8c4", "#19727f"),
    "region": Styles("magenta", "#c9a0f0", "#8140c0"),
    "added": Styles("green", "#86d08a", "#1c7a34"),
    "removed": Styles("red", "#f08c8c", "#bd2c35"),
    "rewired": Styles("yellow", "#e5c07b", "#946200"),
    "exact": Styles("green", "#86d08a", "#1c7a34"),
    "close": Styles("cyan", "#72c4b4", "#13756a"),
    "masked": Styles("magenta", "#c9a0f0", "#8140c0"),
    "broken": Styles("bold red", "bold #ff7676", "bold #c81e2b"),
    "doubtful": Styles("bold yellow", "bold #ffa557", "bold #b84d00"),
    "unchecked": Styles("yellow", "#e5c07b", "#946200"),
    "keyword": Styles("magenta", "#c9a0f0", "#8140c0"),
    "literal": Styles("green", "#a5c98b", "#47731f"),
    # Backgrounds, which follow another role after a space: "added cursor".
    "page": Styles("none", "on #16191f", "on #fbfbfc"),
    "bar": Styles("none", "on #20242d", "on #eceef2"),
    "cursor": Styles("reverse", "on #2f3a50", "on #d7e4f8"),
}
ROLES["preserved"] = ROLES["exact"]


@cache
def same_ground(roles: str, others: str) -> bool:
    """Whether a space looks the same in both."""
    return style_of(roles, "dark").bgcolor == style_of(others, "dark").bgcolor


@cache
def style_of(roles: str, look: Look, ground: bool = True) -> Style:
    if look == "colourless":
        return style_of(roles, "terminal").without_color
    base = ["page", "plain"] if ground else []
    words = " ".join(getattr(ROLES[role], look) for role in base + roles.split())
    return Style.parse(words.replace("none", ""))
