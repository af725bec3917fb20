"""The fusions of the guide, as they are printed there, and a mistake for each."""

import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "writing-a-pass.md"
MISTAKES = {
    "fuse-layer-norm": (", epsilon=epsilon)", ")"),
    "fuse-gelu": ("new.Gelu(x)", 'new.Gelu(x, approximate="tanh")'),
    "fuse-qkv": ("new.Concat(q, k, v,", "new.Concat(k, q, v,"),
}


def source_of(name):
    return re.search(f'title="{name}"\n(.*?)```', GUIDE.read_text(), re.DOTALL)[1]


def fusions(folder, right="", wrong=""):
    """One pass file with all three, in which `wrong` takes the place of `right`."""
    rest = source_of("transformer.py").partition("\n")[2]
    source = source_of("layer_norm.py") + rest
    assert right in source
    (folder / "fusions.py").write_text(source.replace(right, wrong))
    return folder / "fusions.py"
