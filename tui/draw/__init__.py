"""Drawings: pure functions from a trace's plain records to lines of styled text.

Nothing here imports textual, so the debugger, the command line and reports share every picture.
"""
