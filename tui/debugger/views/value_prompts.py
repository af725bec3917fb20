"""What the Values view asks the user for: axes, an expression, one of the model's inputs."""

import ast
import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from keyword import iskeyword

from ...draw.names import TellingNames
from ...draw.text import Span
from ...draw.viewport import Viewpoint, Viewport
from ...trace.records import Fields
from ...trace.values import Index
from ..command import MenuItem, Prompt

Names = Callable[[], Iterable[str]]  # of wires; a large model's are listed only when needed

_RESERVED = "before", "after", "np", "wires"
_MOST_SUGGESTIONS = 50
_NAME_WIDTH = 70
_AXIS = re.compile(r"i?(\d{1,9})(?:=(-?\d{1,18}))?")
_UNFINISHED_NAME = re.compile(r"""wires\[(?:["']([^"']*))?$|(?<![\w."'])([^\W\d]\w*)$""")


def axes_prompt(port: Viewport, shape: Index, choose: Callable[[Viewpoint], object]) -> Prompt:
    def accept(text: str) -> None:
        axes: list[int] = []
        index = list(port.position)
        for word in text.replace(",", " ").split():
            if not (found := _AXIS.fullmatch(word)):
                raise ValueError("Write an axis as i1, and a position on one as i0=3.")
            if (axis := int(found[1])) >= len(shape):
                raise ValueError(f"There is no axis i{axis}: the shape is {list(shape)}.")
            if found[2] is None:
                axes.append(axis)
            elif -shape[axis] <= int(found[2]) < shape[axis]:
                index[axis] = int(found[2]) % shape[axis]
            else:
                raise ValueError(f"The positions of i{axis} go from 0 to {shape[axis] - 1}.")
        if len(axes) > 2 or len(set(axes)) < len(axes):
            raise ValueError("Give at most two different axes, such as: i0 i1")
        *_, down, across = None, None, *axes
        chosen = (down, across) if axes else port.plane.axes
        choose(port.point._replace(position=tuple(index), axes=chosen, corner=None))

    now = [f"i{axis}" for axis in port.plane.axes if axis is not None]
    now += [f"i{axis}={at}" for axis, at in enumerate(port.position) if shape[axis] > 1]
    about = f"The axes down and across, and the cursor's position. The shape is {list(shape)}."
    return Prompt("Axes and position", about, accept, text=" ".join(now))


def spelled(name: str) -> str:
    """An expression for the wire with this name."""
    bare = name.isascii() and name.isidentifier() and not name.startswith("__")
    return name if bare and not iskeyword(name) and name not in _RESERVED else f"wires[{name!r}]"


def inputs_prompt(inputs: Fields, show: Callable[[str], object]) -> Prompt:
    def choices(text: str) -> list[MenuItem]:
        return [
            MenuItem([Span(name), Span(f"  {brief}", "fact")], name)
            for name, brief in inputs
            if text.lower() in name.lower()
        ]

    def accept(name: str) -> None:
        if name not in dict(inputs):
            raise ValueError("The model has no such input.")
        show(spelled(name))

    return Prompt("The model's inputs", "Choose one to see all of it.", accept, choices)


def _syntax_error(text: str) -> str:
    try:
        ast.parse(text, mode="eval")
    except (SyntaxError, RecursionError, MemoryError) as error:
        return f"That is no expression: {getattr(error, 'msg', error)}."
    return ""


def expression_prompt(names: Names, now: str, show: Callable[[str], object]) -> Prompt:
    def accept(text: str) -> None:
        if text and (error := _syntax_error(text)):
            raise ValueError(error)
        show(text)

    about = 'Over before, after, np and wires["NAME"], such as: np.abs(after - before).max(-1)'
    return Prompt("A numpy expression", about, accept, partial(_completions, names), now)


def _completions(names: Names, text: str) -> list[MenuItem]:
    """The text as typed, if that is whole, and then with each wire that its last word may mean."""
    found = _UNFINISHED_NAME.search(text)
    if found is None or found[2] in _RESERVED:
        return []
    start, words = text[: found.start()], (found[1] or found[2] or "").lower().split()
    end = ")" * (start.count("(") - start.count(")"))
    matching = (name for name in names() if all(word in name.lower() for word in words))
    offered = list(islice(matching, _MOST_SUGGESTIONS))
    telling = TellingNames(offered)
    completed = [
        MenuItem([Span(telling(name, _NAME_WIDTH), "fact")], whole, whole)
        for name in offered
        for whole in [start + spelled(name) + end]
    ]
    return [MenuItem([Span(text)], text)] * bool(completed and not _syntax_error(text)) + completed
