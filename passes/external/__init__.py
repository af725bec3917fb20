"""`--with`: run somebody else's optimizer, and step through what it did.

Hooks in the tool write down snapshots and single rewrites (`recording`), which are then played
onto a timeline (`playing`). Snapshots are cut into patches as `--against` cuts two models.
"""

from .running import replay_command, replay_file, replay_tool, step_through
from .tools import TOOLS

__all__ = ["TOOLS", "replay_command", "replay_file", "replay_tool", "step_through"]
