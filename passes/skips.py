"""Which rules may not fire: because the user said so, or because they failed."""

from collections.abc import Iterable

from ..graph import InputError
from .step import Origin


class Skips:
    def __init__(self, wanted: Iterable[str | int] = ()) -> None:
        """Names of passes and rules, and the numbers that steps have when none is skipped."""
        words = [str(word) for word in wanted]
        self.names = {word for word in words if not word.isdecimal()}
        self._numbers = {int(word) for word in words if word.isdecimal()}
        self.unused = set(self._numbers)
        self.passed_over = 0
        self._places: set[tuple[str, str]] = set()

    def forbids(self, rule: str, place: str) -> bool:
        return rule in self.names or (rule, place) in self._places

    def forbid(self, rule: str, place: str) -> None:
        self._places.add((rule, place))

    def passes_over(self, origin: Origin, place: str, index: int) -> bool:
        """Whether to leave out the patch that would be step `index`, now and ever after."""
        if self.forbids(origin.rule, place):
            return True
        if index + self.passed_over not in self._numbers:
            return False
        self.unused.discard(index + self.passed_over)
        self.passed_over += 1
        self.forbid(origin.rule, place)
        return True

    def require_used_in_replay(self) -> None:
        """Another optimizer's steps build on each other. Only those that narrow types do not."""
        if self.names or self.unused:
            word = min(self.names) if self.names else f"step {min(self.unused)}"
            raise InputError(
                f"{word} cannot be skipped: of another optimizer's work, only the steps "
                "that convert nodes to a narrower type can, by their numbers"
            )
