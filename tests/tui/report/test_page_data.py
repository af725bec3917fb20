import gzip
import json
import re
from base64 import b64decode

import numpy as np
import onnx

from patchstep.tui.draw.text import Span
from patchstep.tui.report.markup import runs_of
from support.cli import patchstep
from support.text import proto

HOSTILE = "</script><script>document.title='ran'</script><img src=x>/*views*/"
BYPASSING = """
from patchstep.graph import Patch
from patchstep.passes import rule
from patchstep.passes.chores import BatchedPass

@rule()
def bypass(graph, node):
    return Patch.bypass(node, node.inputs[0]) if node.op.label in ("Identity", "Mul") else None

bypassing = BatchedPass("bypassing", "", {bypass: "{} go."}, [])
"""


def views_of(tmp_path, *arguments):
    patchstep("run", *arguments, "--report", tmp_path / "page.html")
    packed = re.search('type="text/plain">(.*?)<', (tmp_path / "page.html").read_text())[1]
    return json.loads(gzip.decompress(b64decode(packed)))


def saved(path, text):
    onnx.save(proto(text), path)
    return path


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    model = proto("g (float[2] x) => (float[2] y) { a = Neg(x) y = Neg(a) }")
    model.graph.node[0].name = HOSTILE
    onnx.save(model, tmp_path / "<img>.onnx")
    views = views_of(tmp_path, tmp_path / "<img>.onnx")
    page = (tmp_path / "page.html").read_text()
    assert page.count("</script>") == 3
    assert "<img" not in page
    assert not re.search("https?://", page)
    assert [node["name"] for node in views["nodes"]].count(HOSTILE) == 1


def test_rare_characters_say_how_many_cells_they_have():
    assert runs_of([Span("│ 卷积 שלום │")]) == [
        ("│ ", "plain"),
        ("卷积", "plain", "", 4),
        (" ", "plain"),
        ("שלום", "plain", "", 4),
        (" │", "plain"),
    ]


def test_a_shared_step_draws_the_patch_with_the_error(tmp_path):
    (tmp_path / "mine.py").write_text(BYPASSING)
    model = saved(
        tmp_path / "m.onnx",
        """g (float[99] x) => (float[99] y) <float k = {1.0000001}> {
        a = Identity(x) b = Identity(a) c = Mul(b, k) d = Identity(c) y = Neg(d) }""",
    )
    options = "--pass-file", tmp_path / "mine.py", "--passes", "bypassing"
    step = views_of(tmp_path, model, *options)["steps"][1]
    assert (step["verdict"], step["count"]) == ("close", 4)
    assert [(each["number"], each["name"]) for each in step["patches"]] == [
        (3, "Mul"),
        (1, "Identity"),
    ]
    assert "Mul" in str(step["patches"][0]["drawing"])


def test_a_large_tensor_is_embedded_around_the_witness_and_as_a_whole(tmp_path):
    start = "g (float[300,400] x) => (float[300,400] y) "
    before = saved(tmp_path / "a.onnx", start + "{ y = Relu(x) }")
    after = saved(tmp_path / "b.onnx", start + "{ y = Abs(x) }")
    values = views_of(tmp_path, before, "--against", after)["values"]["1"]
    near, whole = values["windows"]
    assert (tmp_path / "page.html").stat().st_size < 400_000
    assert np.all(np.multiply(whole["size"], whole["strides"]) >= [300, 400])
    place = tuple(np.subtract(values["start"], near["corner"]))
    old, new, gap = (
        np.frombuffer(b64decode(data), type).reshape(near["size"])[place]
        for type, data in near["numbers"]
    )
    assert min(place) >= 0
    assert old == 0 < new == gap
    assert [name for name, *_ in values["inputs"]] == ["x"]


def test_notes_say_that_other_keys_are_those_of_the_debugger(tmp_path):
    steps = views_of(tmp_path, "bug-lp-pool")["answer"]["views"]["steps"]
    notes = [note for step in steps for note in step["notes"]]
    assert any("In the debugger, press 6" in note for note in notes)


def test_a_run_without_steps_has_its_model(tmp_path):
    views = views_of(tmp_path, "fused-slices", "--stop-after", 0)
    assert list(views["changes"]) == ["0-0"]
    assert views["levels"]["loaded"]["0"]["drawing"]


def test_the_listing_has_the_sizes_that_steps_touch(tmp_path):
    sizes = " ".join(f"s{n} = Shape(h{n}) h{n + 1} = Reshape(h{n}, s{n})" for n in range(12))
    model = saved(tmp_path / "m.onnx", f"g (float[N,2] h0) => (float[N,2] h12) {{ {sizes} }}")
    views = views_of(tmp_path, model)
    rows = ["".join(text for text, *_ in line) for line in views["listings"]["loaded"]["100"]]
    assert sum(" Shape" in row for row in rows) == 12
