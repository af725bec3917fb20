"""The teaching models, in the order in which they build on each other."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class SampleModel:
    name: str
    summary: str
    verdict: str = "preserved"
    passes: tuple[str, ...] | None = None  # None is the default pipeline

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.onnxtxt"

    @property
    def second_model(self) -> Path | None:
        """A sample may bring what a tool has made of it."""
        path = FOLDER / f"{self.name}.after.onnxtxt"
        return path if path.exists() else None

    @property
    def pass_files(self) -> tuple[Path, ...]:
        """A sample may bring a pass of its own."""
        path = FOLDER / f"{self.name.replace('-', '_')}.py"
        return (path,) if path.exists() else ()


def _read_index() -> dict[str, SampleModel]:
    index = tomllib.loads((FOLDER / "index.toml").read_text(encoding="utf-8"))
    return {
        name: SampleModel(
            name,
            entry["summary"],
            entry.get("verdict", "preserved"),
            tuple(entry["passes"]) if "passes" in entry else None,
        )
        for name, entry in index.items()
    }


SAMPLES = _read_index()
