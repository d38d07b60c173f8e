"""Checks that the includes of include/ffwd point one way, from each level to those below it."""

import re
import sys
from pathlib import Path

# The public headers, which have no directory, are above all of these.
LEVELS = [
    ["core"],
    ["simd"],
    ["kernels"],
    ["graph", "data", "autodiff"],
    ["ops", "losses", "optimizers"],
    ["runtime"],
    ["network"],
    ["training"],
    ["io", "automl", "solvers", "mpi"],
]


def get_level(header: Path) -> int:
    if len(header.parts) == 1:
        return len(LEVELS)
    for level, directories in enumerate(LEVELS):
        if header.parts[0] in directories:
            return level
    sys.exit(f"{header}: its directory is missing from LEVELS in {__file__}")


root = Path(__file__).resolve().parent.parent / "include/ffwd"
violations = [
    f"include/ffwd/{path.relative_to(root)}: includes {included}, which is on a higher level"
    for path in sorted(root.rglob("*.*"))
    for included in re.findall(
        r'^#(?:include|define FFWD_EACH_ISA) ["<]ffwd/(.*)[">]', path.read_text(), re.MULTILINE
    )
    if get_level(Path(included)) > get_level(path.relative_to(root))
]
if violations:
    sys.exit("\n".join(violations))
