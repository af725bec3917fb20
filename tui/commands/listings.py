"""`patchstep samples` and `patchstep passes`."""

import json

from ...sample_models import SAMPLES
from ..draw.text import Line, Span, indent, stack, table, wrap
from .console import print_lines


def list_samples(as_json: bool) -> None:
    if as_json:
        entries = [
            {"name": each.name, "verdict": each.verdict, "summary": each.summary}
            for each in SAMPLES.values()
        ]
        print(json.dumps(entries, indent=1))
        return
    rows = [([Span(each.name, "accent")], [Span(each.summary)]) for each in SAMPLES.values()]
    print_lines(lambda width: table(rows, width))


def list_passes() -> None:
    from ...passes import Pass
    from ...passes.pipeline import BUILT_IN, DEFAULT
    from ...passes.user_passes import installed_names, installed_pass
    from ...passes.write import WRITE

    def described(each: Pass, width: int) -> list[Line]:
        rows = [([Span(rule.name)], [Span(rule.summary, "muted")]) for rule in each.rules]
        title = wrap([Span(each.name, "accent"), Span(f"  {each.summary}")], width, 2)
        return title + (indent(table(rows, width - 2), 2) if rows else [])

    passes = [DEFAULT, *BUILT_IN.values(), WRITE, *map(installed_pass, installed_names())]
    print_lines(lambda width: stack(*(described(each, width) for each in passes)))
