"""Which rules may not fire: because the user said so, or because they failed."""

from collections.abc import Iterable

from .step import Origin


class Skips:
    def __init__(self, wanted: Iterable[str | int] = ()) -> None:
        """Names of passes and rules, and the numbers that steps have when none is skipped."""
        words = [str(word) for word in wanted]
        self.names = {word for word in words if not word.isdecimal()}
        self._numbers = {int(word) for word in words if word.isdecimal()}
        self._passed_over = 0
        self._places: set[tuple[str, str]] = set()

    def forbids(self, rule: str, place: str) -> bool:
        return rule in self.names or (rule, place) in self._places

    def forbid(self, rule: str, place: str) -> None:
        self._places.add((rule, place))

    def passes_over(self, origin: Origin, place: str, index: int) -> bool:
        """Whether to leave out the patch that would be step `index`, now and ever after."""
        if self.forbids(origin.rule, place):
            return True
        if index + self._passed_over not in self._numbers:
            return False
        self._passed_over += 1
        self.forbid(origin.rule, place)
        return True
