"""The views of a conversion to narrower types."""

import re
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic

from patchstep.graph.dtypes import FLOAT32
from patchstep.passes.accuracy import Loss
from patchstep.passes.precision.ranges import Capacity, measured
from patchstep.passes.wording import percent
from patchstep.tui.debugger.frame import Frame
from patchstep.tui.debugger.session import Session
from patchstep.tui.debugger.views import VIEWS
from patchstep.tui.draw.ranges import draw_ranges
from patchstep.tui.draw.text import Drawing, widest
from patchstep.tui.engine import Engine
from patchstep.tui.plan import Plan
from patchstep.tui.trace.losses import ranges_picture
from patchstep.tui.trace.records import RangeRecord, RangesPicture
from patchstep.tui.trace.wire_values import WirePair, WireValues
from support.debugger import debugging, piloted
from support.text import proto

LAYERS, BAD = 20, 7
RNG = np.random.default_rng(0)
WEIGHTS = (RNG.standard_normal((LAYERS, 16, 16)) / 16).astype("f")
WEIGHTS[BAD, 0, 0] = 9


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    """A residual network, in which one weight takes up the levels of its layer."""
    folder = tmp_path_factory.mktemp("int8")
    body = " ".join(f"m{n} = MatMul(h{n}, w{n}) h{n + 1} = Add(m{n}, h{n})" for n in range(LAYERS))
    model = proto(f"g (float[4, 16] h0) => (float[4, 16] h{LAYERS}) {{ {body} }}")
    for at, node in enumerate(model.graph.node):
        node.name = f"/layer.{at // 2}/{node.op_type}"
    model.graph.initializer.extend(
        numpy_helper.from_array(w, f"w{n}") for n, w in enumerate(WEIGHTS)
    )
    onnx.save(model, folder / "m.onnx")
    quantize_dynamic(folder / "m.onnx", folder / "q.onnx")
    return Plan(str(folder / "m.onnx"), against=folder / "q.onnx", tolerance=0.05)


def rows_of(screen):
    """The step and the error at the outputs of each row of the table."""
    return [(int(n), float(x)) for n, x in re.findall(r"[±✗] +(\d+) +~?([\d.]+)% ", screen)]


@piloted
async def test_the_first_screen_names_the_key_and_f_finds_the_costliest_step(int8):
    async with debugging(int8) as user:
        assert "A conversion to narrower types. $ tells its cost" in user.screen
        assert "> tolerance 5%" in user.screen.splitlines()[0]
        worst = user.session.run.steps[BAD].loss.at_outputs.text
        assert re.search(rf"layer\.\* ×20 .*± {worst}", user.screen)
        assert len(re.findall("▇+", user.screen.splitlines()[-3])) == 1
        assert f"/layer.{BAD}/MatMul is converted" in await user.press("f")


@piloted
async def test_the_table_is_sorted_and_its_rows_and_the_bars_lead_to_steps(int8):
    async with debugging(int8) as user:
        rows = rows_of(await user.press("dollar_sign"))
        assert rows[0][0] == BAD + 1
        assert rows == sorted(rows, key=lambda row: -row[1])
        lines = (await user.press("j")).splitlines()
        top = next(y for y, line in enumerate(lines) if f"▼ step {BAD + 1}" in line)
        tallest = next(line for line in lines[top + 1 :] if re.search("[▁-█]", line))
        assert re.search("[▁-█]", tallest).start() == lines[top].index("▼")
        await user.click("█", next(y for y, line in enumerate(lines) if "╰" in line) - 1)
        assert 0 < user.session.cursor.number <= BAD
        screen = await user.press(*["pagedown"] * 4)
        assert "↓at outputs" in screen
        assert re.search(rf"▸± +{user.session.costs.ranked()[-1]} ", screen)
        assert "Each step's own error" in await user.press("right_square_bracket")
        assert "[1 Patch]" in await user.press("enter")


@piloted
async def test_the_remedy_is_copied_whole(int8):
    async with debugging(int8) as user:
        await user.press("dollar_sign", "Y", "enter")
        assert user.app.clipboard.startswith("nodes_to_exclude=[")
        assert f'"/layer.{BAD}/MatMul"' in user.app.clipboard
        assert user.app.clipboard.endswith("]")


@piloted
async def test_the_picture_tells_how_many_weights_are_flushed(int8):
    flushed = np.mean(np.abs(WEIGHTS[BAD]) <= 9 / 127 / 2)
    async with debugging(int8, (100, 40)) as user:
        screen = await user.press("f", "2")
        assert f"weights w{BAD}" in screen
        assert f"{percent(flushed)} flushed to zero" in screen
        assert "uint8 holds" in screen


@piloted
async def test_an_overflow_is_named_and_drawn_beyond_the_limit():
    async with debugging(Plan("float16")) as user:
        screen = await user.press("dollar_sign")
        assert re.search(r"Pow reaches [\d,]+, and float16 ends at 65,504", screen)
        assert 'node_block_list=["square", "mean"]' in screen
        await user.click("first overflow")
        screen = await user.press("2")
        assert re.search("┊.*┊ *[▁-█]", screen)
        assert "too large" in screen


def test_an_earlier_overflow_does_not_spoil_the_values_of_a_step(tmp_path):
    body = "a = Exp(h) b = Reciprocal(a) c = Log(b) d = Mul(c, c) z = Neg(d)"
    ends = "g (float[1] x) => (float[1] y)"
    precise = f"{ends} {{ {body.replace('(h)', '(x)').replace('z =', 'y =')} }}"
    narrow = f"{ends} {{ h = Cast <to = 10> (x) {body} y = Cast <to = 1> (z) }}"
    for name, text in ("a", precise), ("b", narrow):
        onnx.save(proto(text), tmp_path / f"{name}.onnx")
    np.savez(tmp_path / "x.npz", x=np.array([12], "f"))
    plan = Plan(str(tmp_path / "a.onnx"), against=tmp_path / "b.onnx", inputs=(tmp_path / "x.npz",))
    plan.play(timeline := plan.open())
    assert timeline.first_broken.index == 1
    (pair,) = timeline.steps[3].deltas[0].shunts.items()
    tensors = WireValues(timeline).tensors(4, WirePair(*pair))
    assert (tensors.before.item(), tensors.after.item()) == pytest.approx((144, 144), rel=1e-3)


@pytest.mark.parametrize("size", [(40, 12), (60, 18), (160, 48)])
def test_every_view_of_a_conversion_is_drawn(size):
    session = Session(Plan("float16"))
    engine = Engine(session.run.take)
    engine.run(session.plan)
    for number in range(session.cursor.last + 1):
        for view in VIEWS:
            session.show(view)
            session.go(number)
            if question := Frame(session, *size).page.question:
                engine.answer(question)
            assert "A fault in Patchstep" not in str(Drawing(Frame(session, *size).lines))


@pytest.mark.parametrize("width", [20, 37, 77])
def test_clipped_values_stand_outside_the_limits(width):
    def drawn(*counts):
        words = "result", "y", "int8", "values", "", ""
        found = RangeRecord(*words, counts, (-2, 2), (-1, 1), ("-1", "1"), False)
        lines = draw_ranges(RangesPicture((found,)), width)
        assert widest(lines) <= width
        return [bool(part.strip()) for part in str(Drawing(lines[4:5])).split("┊")]

    assert drawn(0, 9, 9, 0) == [False, True, False]
    assert drawn(1, 0, 0, 0) == [True, False, False]
    assert drawn(0, 900, 0, 1) == [False, True, True]


@pytest.mark.parametrize("values", [[], [0.0], [np.nan, np.inf], [-3e38, 1e-40, 2]])
@pytest.mark.parametrize("scale", [0.0, -0.1, 1e-44, np.inf, np.nan])
@np.errstate(all="ignore")
def test_odd_values_and_scales_are_drawn_or_left_out(values, scale):
    found = measured(
        "y", False, np.float32(values), Capacity(FLOAT32, True, -9 * scale, 99 * scale, scale)
    )
    picture = ranges_picture(SimpleNamespace(loss=Loss("n", "Mul", (), 0, 0, ranges=(found,))))
    assert (picture is not None) == np.isfinite(scale)
    assert picture is None or widest(draw_ranges(picture, 50)) <= 50
