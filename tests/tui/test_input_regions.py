"""What `run` and the Picture view tell of masks that depend on inputs, or are not understood."""

import numpy as np
import onnx
import sympy

from patchstep.graph import Region
from patchstep.graph.symbolic import at_most, coordinate, equal, symbol
from patchstep.graph.symbolic.input_elements import InputElement, element_symbol
from patchstep.passes.check.sampling import Sample
from patchstep.tui.trace.grids import sample_grid
from support.cli import patchstep
from support.text import proto


def run(tmp_path, keep, *options):
    text = f"""g (float[N, N] x, int64[N] m) => (float[N, N] y) {{
        f0 = Constant<value_float = 0.0>()  one = Constant<value_int = 1>()
        {keep}  s = Neg(x)  y = Where(keep, s, f0) }}"""
    onnx.save(proto(text), path := tmp_path / "m.onnx")
    return patchstep("run", path, *options)


def test_the_json_has_the_input_as_a_function(tmp_path):
    report = run(tmp_path, "keep = Equal(m, one)", "--json").json
    assert sympy.sympify(report["regions"]["s"]) == sympy.sympify("Eq(m(i1), 1)")
    assert report["unknown_masks"] == []


def test_run_names_the_node_at_which_understanding_ended(tmp_path):
    keep = "real = Cast<to = 1>(m)  [wave] w = Sin(real)  keep = Less(w, f0)"
    result = run(tmp_path, keep)
    assert result.status == 0
    assert "understanding ends at Sin wave" in " ".join(result.out.split())
    (mask,) = run(tmp_path, keep, "--json").json["unknown_masks"]
    assert (mask["wire"], mask["ends_at"], mask["partly"]) == (
        "s",
        "wave",
        True,
    )  # 0 and 1 are told


def test_the_grid_shows_the_contents_of_the_sample():
    i0, i1, n = coordinate(0), coordinate(1), symbol("N")
    region = Region(at_most(i1, i0) & equal(element_symbol(InputElement("m", (i1,), 0, 9)), 1))
    sample = Sample({"m": np.array([1, 2, 1])}, {"N": 3}, 0, "")
    assert sample_grid(region, (n, n), (), sample).cells == ((1, 0, 0), (1, 0, 0), (1, 0, 1))
