import onnx

from patchstep.tui.draw.mechanisms import draw_picture
from patchstep.tui.draw.text import Drawing, length
from patchstep.tui.engine import Engine
from patchstep.tui.plan import Plan
from patchstep.tui.trace.recorder import history_of
from patchstep.tui.trace.records import ConePicture, RegionPicture, StepRecord
from support.text import proto


def pictures(model, kind):
    plan = Plan(str(model), check=False)
    timeline = plan.open()
    plan.play(timeline)
    steps = history_of(timeline, 1, len(timeline.steps)).steps
    return [step.picture for step in steps if isinstance(step.picture, kind)]


def saved(folder, text):
    onnx.save(proto(text), folder / "m.onnx")
    return folder / "m.onnx"


def test_a_cone_widens_by_the_kernel():
    assert str(Drawing(draw_picture(pictures("slice-into-conv", ConePicture)[-1], 76))) == (
        "signal  · · · · · · ■ ■ ■ ■ ■ ■ · · · ·  [6:12] of 16, axis 2\n"
        "Conv                │░░░░░░░░╱\n"
        "                    │░░░░░░╱\n"
        "filter  · · · · · · ■ ■ ■ ■ · · · ·      [6:10] of 14, axis 2"
    )


def test_a_cone_of_open_sizes_has_its_formulas_and_fits_any_width(tmp_path):
    text = """g (float[T] a, float[T] b) => (float[?] y)
        <int64[1] s = {1}, int64[1] e = {99999999999}> { c = Add(a, b) y = Slice(c, s, e) }"""
    (cone,) = pictures(saved(tmp_path, text), ConePicture)
    assert [cut.wire for cut in cone.operands] == ["a", "b"]
    assert ":T] of T" in cone.result.text
    for width in (10, 38, 76, 150):
        assert max(map(length, draw_picture(cone, width))) <= width


def test_a_region_shows_where_it_came_from_and_who_stops_it():
    products = pictures("causal-mask", RegionPicture)[1]
    assert products.demands == (("Mul scale", "i1 <= i0"),)
    assert products.below == (("Iff mask", "i1 <= i0"),)
    assert products.stops == (("input q", ()),)
    (corner,) = pictures("stopped-region", RegionPicture)
    node, readers = corner.stops[0]
    assert (node, [who for who, _ in readers]) == ("EinSum first", ["Reduce add_up"])


def test_a_reader_that_has_not_had_its_turn_is_not_said_to_stop_a_region(tmp_path):
    text = """g (float[4,4] x) => (float[4,4] y, float[4,4] z) {
        [shared] s = Exp(x) [a] a = Sin(s) [b] b = Cos(s) y = Trilu(a) z = Trilu(b) }"""
    regions = pictures(saved(tmp_path, text), RegionPicture)
    assert "s" in [each.wire for each in regions]
    assert not any(each.stops for each in regions)


def test_steps_in_bodies_have_their_pictures(tmp_path):
    assert [cone.op for cone in pictures("loop-body", ConePicture)] == ["Tanh", "EinSum"]
    text = """g (bool c, float[4,4] x) => (float[4,4] y) { y = If(c) <
        then_branch = t () => (float[4,4] u) { [grow] e = Exp(x) u = Trilu(e) },
        else_branch = f () => (float[4,4] v) { v = Neg(x) }> }"""
    region = pictures(saved(tmp_path, text), RegionPicture)[0]
    assert (region.producer, region.grid.share) == ("Exp grow", 10 / 16)


def test_a_finished_run_has_the_pictures_that_a_live_one_sends():
    plan, sent = Plan("merged-regions", passes=("default",), check=False), []
    Engine(sent.append).run(plan)
    live = [each.picture for each in sent if isinstance(each, StepRecord)]
    timeline = plan.open()
    plan.play(timeline)
    assert [step.picture for step in history_of(timeline, 1, len(live)).steps] == live
    assert sum(isinstance(each, RegionPicture) for each in live) > 4
