import os
import re
import shutil
import subprocess

import onnx
import pytest

from support.cli import patchstep
from support.text import proto

HOSTILE = "</script><script>document.title='ran'</script><img src=x>"


@pytest.fixture
def hostile_page(tmp_path):
    model = proto("g (float[2] x) => (float[2] y) { a = Neg(x) y = Neg(a) }")
    model.graph.node[0].name = HOSTILE
    onnx.save(model, tmp_path / "m.onnx")
    assert patchstep("run", tmp_path / "m.onnx", "--report", tmp_path / "page.html").status == 0
    return tmp_path / "page.html"


def test_the_page_is_self_contained_and_names_stay_text(hostile_page):
    page = hostile_page.read_text()
    assert page.count("</script>") == 2
    assert "<img" not in page
    assert not re.search("https?://", page)


def shown_after(page, *keys):
    """The document in Chromium once these keys have been pressed."""
    presses = "".join(f"dispatchEvent(new KeyboardEvent('keydown', {{key: '{k}'}}));" for k in keys)
    driven = page.with_name("driven.html")
    driven.write_text(page.read_text().replace("</body>", f"<script>{presses}</script></body>"))
    command = [
        shutil.which("chromium") or pytest.fail("chromium is not on PATH"),
        *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
        *["--disable-background-networking", "--disable-component-update"],
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        f"--user-data-dir={page.with_name('profile')}",
        "--dump-dom",
        driven.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return re.sub("<[^>]*>", "", dom.partition("<noscript>")[0].partition("</style>")[2]), dom


@pytest.mark.browser
def test_the_keys_step_through_the_run(tmp_path):
    page = tmp_path / "page.html"
    assert patchstep("run", "bug-softmax-slice", "--report", page).status == 1
    text, _ = shown_after(page, "ArrowLeft", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft")
    assert "step 2/4" in text
    assert "What happens next?" in text
    assert "witness: " not in text
    text, _ = shown_after(page, "f")
    assert "step 3/4" in text
    assert "witness: " in text
    assert "4 steps: 2 proved bit for bit, 1 sampled, 1 broken" in text


@pytest.mark.browser
def test_a_name_runs_no_script(hostile_page):
    text, dom = shown_after(hostile_page)
    assert "&lt;img src=x&gt;" in text
    assert "<title>m.onnx" in dom


@pytest.mark.browser
def test_the_notes_come_first_and_the_other_model_is_named(tmp_path):
    for name, op in (("m", "Neg"), ("other", "Abs")):
        model = proto(f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}")
        onnx.save(model, tmp_path / f"{name}.onnx")
    page, against = tmp_path / "page.html", ["--against", tmp_path / "other.onnx"]
    patchstep("run", tmp_path / "m.onnx", *against, "--stop-after", 0, "--report", page)
    text, _ = shown_after(page)
    assert text.strip().startswith("--stop-after cut the run after 0 steps")
    assert "against other.onnx" in text
