"""Checks who includes whom, as docs/architecture.md tabulates it. `./dev lint` gives it the C files."""

import re
import sys
from pathlib import Path

# What a folder may include besides its own files, as prefixes of paths. The longest match counts.
SUPPORT = ("ketjit.h", "support/")
IR = (*SUPPORT, "ir/")
PASSES = (*IR, "passes/", "execute/plan.h")
SEAMS = (
    "ketjit/backend.h",
    "backends/native.h",
    "backends/states.h",
    "backends/ranks.h",
    "backends/freezer.h",
)
BACKEND = (*PASSES, *SEAMS, "execute/")
ALLOWED = {
    "include/": ("ketjit.h",),
    "support/": SUPPORT,
    "execute/": SUPPORT,
    "ir/": SUPPORT,
    "frontend/pauli/": IR,
    "frontend/qasm/": IR,
    "passes/": PASSES,
    "backends/": (*BACKEND, "backends/"),
    "backends/llvm/": (*BACKEND, "backends/", "llvm-c/", "llvm/"),
    "backends/reference/": ("ketjit/backend.h",),
    "runtime/": (*BACKEND, "frontend/pauli/", "frontend/qasm/"),
    "frontend/cli/": ("ketjit.h",),
    "frontend/python/": ("ketjit.h",),
    "examples/": ("ketjit.h", "ketjit/backend.h"),
}
# Includes that none of these begin are the system's, or lie beside the file.
GUARDED = (*ALLOWED, "frontend/", "tests/", "ketjit", "llvm", "../")


def faults(path, text):
    folder = max((f for f in ALLOWED if path.startswith(f)), key=len, default=None)
    if folder is None:
        yield f"{path}: its folder is not in the table"
        return
    for number, line in enumerate(text.splitlines(), 1):
        included = re.match(r'\s*#\s*include\s*["<](.*?)[">]', line)
        if (
            included
            and included[1].startswith(GUARDED)
            and not included[1].startswith((folder, *ALLOWED[folder]))
        ):
            yield f"{path}:{number}: {folder} may not include {included[1]}"


if __name__ == "__main__":
    assert list(faults("ir/planted.c", '#include "passes/pipeline.h"\n#include <llvm-c/Core.h>')) == [
        "ir/planted.c:1: ir/ may not include passes/pipeline.h",
        "ir/planted.c:2: ir/ may not include llvm-c/Core.h",
    ]
    paths = [path for path in sys.argv[1:] if not path.startswith("tests/")]
    sys.exit("\n".join(fault for path in paths for fault in faults(path, Path(path).read_text())) or None)
