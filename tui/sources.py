"""The files that a user's code consists of. They are found without running it."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from warnings import catch_warnings


def with_neighbours(files: Iterable[Path]) -> list[Path]:
    """The files, and the modules beside a Python file that it imports, directly or not."""
    found: dict[Path, None] = {}
    for file in files:
        found[file] = None
        if file.suffix != ".py":
            continue
        script = file.resolve()
        packages = takewhile(lambda each: (each / "__init__.py").is_file(), script.parents)
        roots = [script.parent, *[each.parent for each in packages][-1:]]
        waiting = [script]
        while waiting:
            for module in _modules_imported(waiting.pop(), roots):
                if module not in found:
                    found[module] = None
                    waiting.append(module)
    return list(found)


def _modules_imported(file: Path, roots: list[Path]) -> Iterator[Path]:
    with suppress(OSError):
        for level, name in _imports(file.read_bytes()):
            for folder in file.parents[level - 1 : level] if level else roots:
                for part in filter(None, name.split(".")):
                    options = folder / f"{part}.py", folder / part / "__init__.py"
                    yield from filter(Path.is_file, options)
                    folder /= part


@lru_cache(maxsize=256)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each dotted name that may be a module, with the number of dots before it."""
    names: list[tuple[int, str]] = []
    with suppress(SyntaxError, ValueError, RecursionError), catch_warnings(action="ignore"):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(aliases):
                    names += [(0, each.name) for each in aliases]
                case ast.ImportFrom(module, aliases, level):
                    names += [(level, f"{module or ''}.{each.name}") for each in aliases]
                case ast.Call(
                    ast.Name("import_module") | ast.Attribute(attr="import_module"),
                    [ast.Constant(str(name))],
                ):
                    names.append((0, name))
                case _:
                    pass
    return names
