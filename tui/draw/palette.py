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
    "lossy": Styles("blue", "#8fb0ff", "#3450c8"),
    "broken": Styles("bold red", "bold #ff7676", "bold #c81e2b"),
    "doubtful": Styles("bold yellow", "bold #ffa557", "bold #b84d00"),
    "unchecked": Styles("yellow", "#e5c07b", "#946200"),
    "keyword": Styles("magenta", "#c9a0f0", "#8140c0"),
    "literal": Styles("green", "#a5c98b", "#47731f"),
    "nan": Styles("bold magenta", "bold #ffffff on #c026d3", "bold #ffffff on #c026d3"),
    "infinite": Styles("bold red", "bold #ffffff on #dc2626", "bold #ffffff on #dc2626"),
    "marker": Styles("bold reverse", "bold #000000 on #ffffff", "bold #ffffff on #000000"),
    # Backgrounds, which follow another role after a space: "added cursor".
    "page": Styles("none", "on #16191f", "on #fbfbfc"),
    "bar": Styles("none", "on #20242d", "on #eceef2"),
    "cursor": Styles("reverse", "on #2f3a50", "on #d7e4f8"),
}
ROLES["preserved"] = ROLES["exact"]
ROLES["withheld"] = ROLES["accent"]

# The levels of a heat map, from the most negative: blue and orange stay apart for most eyes.
_DARK_HEAT = "a8dcff 5fadf0 3a7fc9 2b5791 232f45 22252c 42302a 8a4f24 c47326 f0a03c ffd98a"
_LIGHT_HEAT = "123f85 2569bd 5a9bdf 9cc4ee dde8f6 f0f0f2 f8e6d6 f5bf8a e8903e c25e14 853606"
for _level, _colours in enumerate(zip(_DARK_HEAT.split(), _LIGHT_HEAT.split(), strict=True)):
    _ink = "blue" if _level < 5 else "yellow" if _level > 5 else "dim"
    ROLES[f"heat{_level}"] = Styles(_ink, *(f"#{each} on #{each}" for each in _colours))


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
