"""Showing what rules and tools have printed, and telling the user where it is."""

from functools import lru_cache

from ..draw.text import Line, Span, count, heading, paragraph, stack
from .session import Session

_MOST_LISTED = 5


def printed_here(session: Session) -> list[tuple[str, str]]:
    """Titles and texts. What no step has followed is shown at the last one."""
    cursor = session.cursor
    texts: list[tuple[str, str]] = []
    if cursor.step:
        texts.append(("Printed since the step before", cursor.step.printed))
    if cursor.number == cursor.last:
        texts.append((f"Printed{' after this step' * bool(cursor.step)}", session.run.printed))
    return [(title, text) for title, text in texts if text]


def draw_printed(session: Session, width: int) -> list[Line]:
    return stack(
        *(
            [heading(title, width, "muted"), *_wrapped(text, width)]
            for title, text in printed_here(session)
        )
    )


@lru_cache(maxsize=4)
def _wrapped(text: str, width: int) -> list[Line]:
    return paragraph("\n".join(text.expandtabs().splitlines()), width)


def printed_hint(session: Session, key: int) -> Line:
    """`key` opens the Code view."""
    run, label = session.run, Span("printed ", "rewired")
    if here := "".join(text for _, text in printed_here(session)):
        if session.view == "code":
            return []
        first, _, _ = here.lstrip()[:200].partition("\n")
        lines = count(here.count("\n") + (not here.endswith("\n")), "line")
        return [label, Span(f"{lines} here; {key} shows all: ", "muted"), Span(first)]
    numbers = list(dict.fromkeys(run.printing_steps + [session.cursor.last] * bool(run.printed)))
    if not numbers:
        return []
    listed = ", ".join(map(str, numbers[:_MOST_LISTED])) + ", …" * (len(numbers) > _MOST_LISTED)
    steps = f"step{'s' * (len(numbers) > 1)} {listed}"
    return [label, Span(f"at {steps}; {key} shows it there", "muted")]
