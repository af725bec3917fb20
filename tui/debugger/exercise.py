"""Guessing the broken step of an exercise, whose verdicts the run withholds until then."""

from .session import Session

_NO_EXERCISE = "There is nothing to guess: no verdict is withheld."


def is_open(session: Session) -> bool:
    return session.run.withheld is not None


def guess(session: Session) -> None:
    """A wrong guess gets that step's verdict and note, and a right one those of all steps."""
    run, number = session.run, session.cursor.number
    if not is_open(session):
        session.notice = _NO_EXERCISE
    elif not number:
        session.notice = "Go to the step that you suspect, with n, and press X there."
    elif run.state == "running":  # a later check may yet change the verdict
        session.notice = "The steps are still being checked. Guess again in a moment."
    else:
        run.disclose(number)
        verdict = run.steps[number - 1].finding.verdict
        if number in run.faults:
            _close(session)
            session.go(number)
            session.notice = f"Right: step {number} is {verdict}. All verdicts are shown now."
        else:
            session.notice = f"No: step {number} is {verdict}. Try another, or give up with U."


def give_up(session: Session) -> None:
    if is_open(session):
        _close(session)
        session.to_fault()
    else:
        session.notice = _NO_EXERCISE


def _close(session: Session) -> None:
    session.run.disclose_all()
    if session.plan:
        session.teaching.solved.add(session.plan.model)
