"""Regenerates the pictures in docs/images from the real debugger: `make screenshots`."""

import asyncio
import re
from pathlib import Path

from patchstep.tui.debugger.app import Debugger
from patchstep.tui.debugger.link import Link
from patchstep.tui.plan import Plan
from real_models import faulty_minilm, path_of

IMAGES = Path(__file__).parent / "images"
FAULTY = Plan(str(path_of("minilm")), against=faulty_minilm())
SHOTS = {  # a run, the size of the terminal, and the keys to press
    "model": (FAULTY, (146, 40), ""),
    "broken": (FAULTY, (146, 32), "f"),
    "values": (FAULTY, (146, 32), "f 5"),
    "changes": (Plan(str(path_of("resnet50"))), (146, 32), "9"),
    "expansion": (Plan("global-pools"), (100, 27), "n n"),
    "fan-out": (Plan("lstm-gates"), (100, 16), "i G 2"),
    "region": (Plan("causal-mask"), (100, 19), "i G p p 2"),
    "cone": (Plan("slice-into-conv"), (100, 14), "i G p 2"),
    "graph": (Plan("transformer-block"), (100, 30), "i G 3"),
}


async def screenshot(plan, size, keys):
    with Link() as link:
        link.start(plan)
        app = Debugger(link, plan)
        async with app.run_test(size=size) as pilot:
            while app.session.run.state in ("loading", "running"):
                await pilot.pause(0.1)
            await pilot.press(*keys.split())
            await pilot.pause(3)  # for the engine's answers
            return app.export_screenshot(title=f"patchstep {Path(plan.model).name}", simplify=True)


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    for name, shot in SHOTS.items():
        svg = re.sub(r"@font-face \{.*?\}", "", asyncio.run(screenshot(*shot)), flags=re.DOTALL)
        svg = svg.replace("Fira Code,", '"DejaVu Sans Mono", Menlo, Consolas,')
        (IMAGES / f"{name}.svg").write_text(svg, encoding="utf-8")
