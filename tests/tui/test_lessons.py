import pytest

from patchstep.sample_models import SAMPLES
from patchstep.tui.lesson import LessonError, Note, Placement, read_lesson
from patchstep.tui.plan import Plan
from patchstep.tui.trace.recorder import history_of


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_sample_gives_its_verdict_and_each_note_meets_its_step(sample):
    plan = Plan(sample.name)
    timeline = plan.open()
    plan.play(timeline)
    assert timeline.verdict == sample.verdict
    assert sum(step.verdict == "broken" for step in timeline.steps) == (sample.verdict == "broken")

    lesson, last = read_lesson(sample.path), len(timeline.steps)
    placement = Placement(lesson, history_of(timeline, 1, last))
    met = [note for index in range(1, last + 1) for note in placement.notes_at(index)]
    assert met == list(lesson.notes) != []


def test_a_lesson_may_stand_beside_any_model(tmp_path):
    text = '\ufeffintro = """One\r\nparagraph."""\r\n[[note]]\r\nrule = "r"\r\ntext = "Look."\r\n'
    (tmp_path / "net.lesson.toml").write_bytes(text.encode())
    lesson = read_lesson(tmp_path / "net.onnx")
    assert (lesson.title, lesson.intro) == ("net", "One paragraph.")
    assert lesson.notes == (Note("r", "Look."),)
    assert (lesson.exercise, lesson.pass_over) == (False, ())
    assert read_lesson(tmp_path / "other.onnx") is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("title = ", "line 1|end of document"),
        ('[[note]]\nrule = "r"', "lacks its 'text'"),
        ('[note]\nrule = "r"\ntext = "t"', r"\[\[note\]\]"),
        ('exercise = "yes"', "true or false"),
        ('pass_over = "one-to-one"', "list of the names"),
        ('titel = "x"', "'titel' is not expected"),
    ],
)
def test_a_faulty_lesson_names_its_cause(tmp_path, text, cause):
    (tmp_path / "net.lesson.toml").write_text(text)
    with pytest.raises(LessonError, match=cause):
        read_lesson(tmp_path / "net.onnx")
