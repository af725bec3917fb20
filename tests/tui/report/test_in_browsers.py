import json
import re

import onnx
import pytest

from support.browser import Chromium, Firefox
from support.cli import patchstep
from support.text import proto

pytestmark = pytest.mark.browser

PHONE, PROJECTOR = (390, 720), (1920, 1080)
HOSTILE = "</script><script>document.title='ran'</script><img src=x>"
SHARE_OF_COLOURED_PIXELS = """((canvas) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    const coloured = data.filter((red, at) => at % 4 === 0 && Math.abs(red - data[at + 2]) > 20);
    return coloured.length / (data.length / 4);
})([...main.querySelectorAll('canvas')][1])"""


@pytest.fixture(scope="module", params=[Chromium, Firefox])
def browser(request, tmp_path_factory):
    started = request.param(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


def page_of(folder, model, other=None, *options):
    onnx.save(model, folder / "m.onnx")
    if other:
        onnx.save(other, folder / "other.onnx")
        options = "--against", folder / "other.onnx", *options
    patchstep("run", folder / "m.onnx", *options, "--report", folder / "page.html")
    return folder / "page.html"


def layers(*activations):
    lines = [
        f"m{n} = MatMul(h{n}, w) s{n} = Add(m{n}, h{n}) h{n + 1} = {op}(s{n})"
        for n, op in enumerate(activations)
    ]
    ends = f"(float[3,20,30] h0, float[30,30] w) => (float[3,20,30] h{len(lines)})"
    model = proto(f"g {ends} {{ {' '.join(lines)} }}")
    for at, node in enumerate(model.graph.node):
        node.name = f"/encoder/layer.{at // 3}/{('product', 'sum', 'activation')[at % 3]}"
    return model


@pytest.fixture(scope="module")
def two_faults(tmp_path_factory):
    sound, wrong = layers(*["Relu"] * 4), layers("Relu", "Abs", "Relu", "Neg")
    return page_of(tmp_path_factory.mktemp("faults"), sound, wrong)


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    page = tmp_path_factory.mktemp("lesson") / "page.html"
    assert patchstep("run", "bug-softmax-slice", "--report", page).status == 1
    return page


def test_the_keys_step_through_the_run_and_the_address_follows(browser, lesson):
    browser.open(lesson, "#0")
    browser.press("ArrowLeft", "ArrowRight", "ArrowRight", "ArrowLeft")
    assert (browser.text("#position"), browser.ask("location.hash")) == ("step 2/4", "#2")
    assert "differs at" not in browser.text()
    browser.press("U")
    assert browser.text("#position") == "step 3/4"
    assert "differs at" in browser.text()
    assert browser.text("#tally") == "4 steps: 2 proved bit for bit, 1 sampled, 1 broken"


def test_a_broken_run_opens_on_its_finding_and_leads_to_the_next(browser, two_faults):
    browser.open(two_faults)
    assert "✗ broken" in browser.text(".finding")
    assert re.search(r"The witness's inputs\s+h0 f32\[3,20,30\]\s+\[\[\[ *-?\d", browser.text())
    first = browser.text("h1")
    browser.click("#fault")
    assert "✗ broken" in browser.text(".finding")
    assert browser.text("h1") != first
    browser.press("f")
    assert browser.text("h1") == first


def test_the_command_of_a_step_is_copied(browser, lesson):
    browser.open(lesson, "#2")
    browser.ask("void (navigator.clipboard.writeText = async (text) => (document.title = text))")
    browser.press("Y")
    assert browser.ask("document.title") == "patchstep bug-softmax-slice --step 2"


def test_blocks_open_by_key_and_by_click(browser, two_faults):
    browser.open(two_faults, "#model")
    top = browser.text("pre")
    assert "×4" in top
    assert "✗" in top
    browser.press("j", "Enter")
    assert "layer.3" in browser.text("pre")
    browser.click("pre a")
    assert browser.text(".crumbs").endswith("layer.0")
    browser.press("Backspace", "Backspace")
    assert browser.text("pre") == top


def test_a_node_is_found_once_and_shown_in_its_block(browser, two_faults):
    browser.open(two_faults)
    browser.press("/", *"r.1 activ")
    assert browser.text("#matches").strip() == "Relu /encoder/layer.1/activation"
    browser.press("Enter")
    assert browser.text(".crumbs").endswith("layer.1")
    assert "Relu" in browser.text("pre [aria-current]")
    assert "✗ broken" in browser.text("section")
    browser.click(".row a[href*='graph=last']")
    assert "Abs" in browser.text("pre [aria-current]")


def test_find_sees_into_a_body(browser, tmp_path):
    model = proto(
        """g (bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) { a = Sin(x) },
        else_branch = e () => (float[2] b) { b = Cos(x) }> }"""
    )
    browser.open(page_of(tmp_path, model))
    browser.press("/", *"cos", "Enter")
    assert browser.text(".crumbs") == "model › If › else_branch"


def test_changes_of_the_run_and_of_a_span(browser, two_faults):
    browser.open(two_faults)
    browser.press("9")
    assert re.search(r"Relu +4 → 2", browser.text())
    browser.open(two_faults, "#changes&span=0-1")
    assert re.search(r"Relu +4 → 3", browser.text())
    assert browser.text("pre:last-of-type").count("+1 −1") == 1


def test_the_heat_map_opens_at_the_witness_and_moves(browser, two_faults):
    browser.open(two_faults, size=PROJECTOR)
    position = re.search(r"differs at\s+\w+(\[.*?\])", browser.text())[1]
    browser.press("5")
    start = browser.text("#readout")
    assert start.startswith(position)
    picture = "document.querySelector('canvas').toDataURL()"
    box = browser.box("canvas")
    browser.pointer((box["x"] + 3, box["y"] + 3))
    assert re.match(r"\[\d, 0, 0\]", browser.text("#readout"))
    assert browser.ask(SHARE_OF_COLOURED_PIXELS) > 0.5
    whole = browser.ask(picture)
    browser.press("+")
    assert browser.ask(picture) != whole
    browser.pointer((box["x"] + 3, box["y"] + 3))
    corner = json.loads(browser.text("#readout .accent"))
    browser.pointer((box["x"] + 200, box["y"] + 200), "down", (box["x"] + 50, box["y"] + 50), "up")
    browser.pointer((box["x"] + 3, box["y"] + 3))
    assert json.loads(browser.text("#readout .accent"))[2] >= corner[2] + 3
    browser.press("W", "#")
    assert f"before {browser.text('td.cursor')} " in start
    menu = "Object.assign(main.querySelector('select'), {value: 1})"
    browser.ask(f"{menu}.dispatchEvent(new Event('change'))")
    assert browser.text("#readout") == start
    assert browser.ask("main.querySelector('table').rows.length") == 1 + 3


@pytest.mark.parametrize("size", [PHONE, PROJECTOR])
@pytest.mark.parametrize("fragment", ["#1", "#1&values", "#model&node=3", "#changes", "#legend"])
def test_every_view_fits_the_width_in_readable_text(browser, two_faults, size, fragment):
    browser.open(two_faults, fragment, size)
    assert browser.ask("parseFloat(getComputedStyle(main).fontSize)") > 12
    assert browser.box("main")["width"] > 0.75 * size[0]
    everything = "[document.documentElement, ...main.querySelectorAll('pre')]"
    assert browser.ask(f"{everything}.every((each) => each.scrollWidth <= each.clientWidth)")
    if fragment == "#1":
        assert browser.box(".finding p")["bottom"] < size[1]


def test_down_and_page_down_scroll_after_a_click_in_the_list(browser, two_faults):
    browser.open(two_faults, "#0", (1920, 500))
    browser.click("#step-1")
    for key in ("ArrowDown", "PageDown"):
        before = browser.ask("scrollY")
        browser.press(key)
        browser.ask("new Promise((done) => setTimeout(done, 500))")  # it scrolls smoothly
        assert browser.ask("scrollY") > before


def test_zooming_enlarges_the_text(browser, lesson):
    sizes = []
    for zoom in (1, 2):  # to a page, zooming is a smaller window with larger pixels
        browser.open(lesson, size=(1920 // zoom, 1080 // zoom))
        size = browser.ask("parseFloat(getComputedStyle(main.querySelector('pre')).fontSize)")
        sizes.append(zoom * size)
    assert sizes[1] > 1.6 * sizes[0]


def test_names_in_other_scripts_keep_to_their_cells(browser, tmp_path):
    model = proto("g (float[2] x) => (float[2] y) { a = Sin(x) b = Cos(x) y = Add(a, b) }")
    for node, name in zip(model.graph.node, ["שלום 12", "卷积层卷积层", "plain"], strict=True):
        node.name = name
    browser.open(page_of(tmp_path, model), "#model")
    walls = browser.ask(
        """[...main.querySelectorAll('pre span')].filter((each) => /[╮╯]$/.test(each.textContent))
        .map((each) => each.getBoundingClientRect().right)"""
    )
    assert len(walls) == 6
    assert max(walls) - min(walls) < 1
    name, following = browser.ask(
        """[...main.querySelectorAll('pre .rare')].filter((each) => each.textContent === 'שלום')
        .flatMap((each) => [each, each.nextSibling])
        .map((each) => each.getBoundingClientRect().x)"""
    )
    assert name < following
    assert "卷积层卷积层" in browser.text("pre")


def test_a_name_runs_no_script(browser, tmp_path):
    model = proto("g (float[2] x) => (float[2] y) { a = Neg(x) y = Neg(a) }")
    model.graph.node[0].name = HOSTILE
    browser.open(page_of(tmp_path, model))
    browser.press("/", *"img", "Enter")
    assert browser.text("h1") == HOSTILE
    assert browser.ask("[document.title, document.images.length]") == ["m.onnx · Patchstep", 0]


def test_the_notes_come_first_and_the_other_model_is_named(browser, tmp_path):
    browser.open(page_of(tmp_path, layers("Neg"), layers("Abs"), "--stop-after", 0))
    assert browser.text("body").startswith("--stop-after cut the run after 0 steps")
    assert browser.text("#source") == "against other.onnx"


@pytest.mark.parametrize("fragment", ["#model&node=length", "#model&block=x", "#nothing"])
def test_an_address_that_leads_nowhere_opens_the_model(browser, two_faults, fragment):
    browser.open(two_faults, fragment)
    assert browser.text(".crumbs") == "model"


def test_an_exercise_withholds_its_verdicts_until_the_right_guess(browser, lesson):
    browser.open(lesson)
    browser.press("f", "n", "X")
    assert browser.text("#notice") == "No: step 2 is exact."
    assert "Log treats each position alone" in browser.text()
    for key in ("n", "9", "0", "1"):
        browser.press(key)
        assert "✗" not in browser.text("body").replace("✗ broken, ! doubtful", "")  # a legend
        assert "Softmax divides" not in browser.text()
    browser.press("X")
    assert browser.text("#notice") == "Right: step 3 is broken."
    assert "Softmax divides" in browser.text()
    assert "✗" in browser.text("#steps")


def test_a_conversion_opens_on_its_cost_and_leads_to_its_steps(browser, tmp_path):
    patchstep("run", "float16", "--report", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert "float16 ends at 65,504" in browser.text()
    assert 'node_block_list=["square", "mean"]' in browser.text(".remedy")
    browser.click('.chart a[href="#3"]')
    assert "too large" in browser.text()
    pointer, bars = browser.ask("main.querySelector('.chart').textContent").splitlines()[:2]
    assert pointer.index("▼") == bars.index("✗")
    browser.press("p", "p")
    assert "weights gain" in browser.text()
    browser.press("$")
    assert "amplify" in browser.text("pre a.cursor")
