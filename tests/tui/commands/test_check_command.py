import shlex

import pytest

from patchstep.passes.user_passes import read_pass_file
from patchstep.tui.rule_reports import assert_rules_hold
from support.cli import patchstep
from support.instances import CHECKS, draw_fewer

HEAD = "from patchstep import *\nx = wire('x')\n"
RIGHT = "@rule(on=op.Neg(-x))\ndef negs(x): return x if x.rank != 2 else Declined('a matrix')\n"
WRONG = "@rule(on=op.Relu(x * number('c')))\ndef late(new, x, c): return new.Relu(x) * c\n"
FUNCTION = "@rule(on='Relu')\ndef plain(graph, node): return Patch.replace(node, node.op, [])\n"


@pytest.fixture(autouse=True)
def few_instances(monkeypatch):
    draw_fewer(monkeypatch)


@pytest.fixture
def written(tmp_path):
    def write(*rules):
        (path := tmp_path / "my pass.py").write_text(HEAD + "".join(rules))
        return path

    return write


def test_a_right_rule_says_what_was_covered(written, monkeypatch):
    monkeypatch.undo()  # one survey at its real size
    result = patchstep("check", written(RIGHT))
    assert result.status == 0
    for words in (
        "passed on 60 instances",
        "60 proved",
        "ranks 0, 1, 3, 4, 5;",
        "declined: a matrix",
    ):
        assert words in result.out


def test_the_command_of_a_saved_example_shows_the_same_step(written, tmp_path):
    result = patchstep("check", written(FUNCTION, WRONG), "--json", "--save", tmp_path / "a/b")
    assert (result.status, result.json["verdict"]) == (1, "refuted")
    example = result.json["rules"][1]["example"]
    _, *words, _, step = shlex.split(example["command"])
    rerun = patchstep("run", *words, "--json").json["steps"][int(step) - 1]
    assert (rerun["verdict"], rerun["witness"]) == ("broken", example["step"]["witness"])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (FUNCTION, "not checked: it has no pattern"),
        ("@rule(on=op.Tanh(x))\ndef idle(x): return None\n", "not checked: it never fired"),
        ("@rule(on=op.Tanhh(x))\ndef typo(x): return x\n", "Tanh"),
        ("@rule(on=op.Tanh(x))\ndef crash(x): return x.shape[7]\n", "IndexError"),
    ],
)
def test_what_is_not_checked_does_not_exit_0(written, source, words):
    result = patchstep("check", written(source))
    assert result.status == 3
    assert words in result.out


def test_bad_paths_are_refused(written, tmp_path):
    assert patchstep("check", tmp_path / "none.py").status == 2
    assert patchstep("check", written(WRONG), "--save", written(WRONG)).status == 2


def test_the_assertion_has_the_model_and_the_witness(written):
    (report,) = assert_rules_hold(*read_pass_file(written(RIGHT)))
    assert report.proved == CHECKS
    with pytest.raises(AssertionError, match=r"(?s)late +refuted.*Relu \(mul\).*witness"):
        assert_rules_hold(written(WRONG))
    with pytest.raises(AssertionError, match="not checked"):
        assert_rules_hold(written(FUNCTION))
