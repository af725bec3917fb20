"""Runs what the README and the manual tell users to run.

A block with a `title` is a file; other `python` blocks are programs. In a `console` block each `$`
line is run and must print the lines below it. The `patchstep` lines of an `sh` block must parse.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from patchstep.tui.cli import commands
from support.cli import patchstep

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def output_of(command):
    program, *arguments = shlex.split(command, comments=True)
    if program == "patchstep" and "--pass-file" not in arguments:
        return patchstep(*arguments).out
    executable = Path(sys.executable).with_name(program)
    return subprocess.run([executable, *arguments], capture_output=True, text=True).stdout


def check_session(text):
    for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
        printed = " ".join(output_of(command).split())
        for line in expected.splitlines():
            assert " ".join(line.replace("…", "").split()) in printed, command


def check_usage(line):
    arguments = shlex.split(line, comments=True)[1:]
    name = arguments.pop(0) if arguments and arguments[0] in commands.commands else "debug"
    commands.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_works_as_written(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    program = {}
    for language, title, block in BLOCK.findall(text):
        if title:
            (tmp_path / title).write_text(block)
        elif language == "python":
            exec(block, program)
        elif language == "console":
            check_session(block)
        elif language == "sh":
            for line in re.findall("^patchstep.*", block, re.MULTILINE):
                check_usage(line)
