"""Copying to the clipboard."""

from .command import Command

COMMANDS: list[Command] = []
