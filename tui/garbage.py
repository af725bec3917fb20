"""When Python looks for garbage."""

import gc

_YOUNG = 5_000  # objects: so few are still in the processor's cache, where a look is cheapest
_LOOKS_AT_THE_YOUNG = 400  # for one at the older, which a run mostly keeps, for undoing


def collect_garbage_for_a_run() -> None:
    gc.set_threshold(_YOUNG, _LOOKS_AT_THE_YOUNG)
