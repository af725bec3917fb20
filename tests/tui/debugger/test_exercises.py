import pytest

from patchstep.sample_models import SAMPLES
from patchstep.tui.debugger.views import VIEWS
from patchstep.tui.lesson import read_lesson
from patchstep.tui.plan import Plan
from support.debugger import debugging, piloted

EXERCISES = [name for name, sample in SAMPLES.items() if read_lesson(sample.path).exercise]
TELLING = ("✗", "✓", " 1 broken", "itness", "f fault", "preserved", "proved", "is broken")


@pytest.mark.parametrize("sample", EXERCISES)
@piloted
async def test_no_view_of_an_exercise_tells_a_verdict_until_it_is_given_up(sample):
    notes = [note.text[:30] for note in read_lesson(SAMPLES[sample].path).notes]
    async with debugging(Plan(sample)) as user:
        for _ in range(4):
            for key in ("f", *map(str, range(len(VIEWS))), "1", "n"):
                screen = await user.press(key)
                assert not [each for each in (*TELLING, *notes) if each in screen], screen
        assert "✗ broken" in await user.press("U")
        assert any(note in user.screen for note in notes)


@piloted
async def test_a_wrong_guess_clears_one_step_and_a_right_one_tells_all():
    async with debugging(Plan("bug-softmax-slice")) as user:
        assert "Go to the step" in await user.press("X")
        screen = await user.press("n", "X")
        assert "No: step 2 is exact" in screen
        assert "Log treats each position alone" in screen
        assert "✗" not in screen
        assert "Right: step 3 is broken" in await user.press("n", "X")
        assert "withheld" not in await user.press("8")
        assert "✗ 1 broken" in await user.press("R")


@piloted
async def test_a_lesson_that_is_no_exercise_tells_the_truth():
    async with debugging(Plan("counterexample")) as user:
        assert "nothing to guess" in await user.press("X")
        assert "f32[1001, 2]" in await user.press("f")


@piloted
async def test_a_lesson_passes_over_renamings_both_ways():
    async with debugging(Plan("collapse")) as user:
        assert "Which two nodes" in user.screen
        assert "step 2/4" in await user.press("n")
        assert "step 0/4" in await user.press("p")
        assert "operations 448 → 256" in await user.press("G")
