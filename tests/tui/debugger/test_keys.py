from pathlib import Path

from patchstep.tui.debugger.keys import ALL


def test_no_key_has_two_meanings():
    keys = [key for command in ALL for key in command.keys.split(",")]
    assert len(keys) == len(set(keys))


def test_the_manual_lists_every_command():
    manual = (Path(__file__).parents[3] / "docs" / "keys.md").read_text(encoding="utf-8")
    for command in ALL:
        keys = " ".join(f"`{key}`" for key in command.shown_keys)
        assert f"| {keys} | {command.help} |" in manual
