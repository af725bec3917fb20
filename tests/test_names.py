"""A reader who meets a type's name should not have to ask which one is meant."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for package in "graph", "passes", "tui", "sample_models":
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(str(path.relative_to(ROOT)))
    assert "Graph" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
