"""Checks who includes whom, as docs/architecture.md tabulates it, and that no struct tag has two meanings.

`./dev lint` gives it the C files.
"""

import re
import sys
from pathlib import Path

# What each folder may include besides its own files. An entry that ends in "/" is a folder without its
# subfolders, and any other is the start of a path. A key may be such a start too; the longest match counts.
SUPPORT = ("ketjit.h", "support/")
IR = (*SUPPORT, "ir/")
QASM = (*IR, "frontend/qasm/")
COMMAND = ("ketjit.h", "frontend/cli/", "frontend/cli/formats/")
EXECUTE = (*SUPPORT, "execute/", *(f"execute/{name}/" for name in ("active", "bind", "interpret", "measure")))
PASS = (*IR, "passes/settings.h", "passes/optimize/lower.h")
PASSES = (
    *PASS,
    "passes/",
    *(f"passes/{name}/" for name in ("clifford", "derive", "noise", "reduce", "schedule", "shard")),
)
BACKEND = (*PASSES, *EXECUTE, "ketjit/backend.h", "backends/")
JIT = (*BACKEND, "backends/jit/")
LLVM = (*BACKEND, "backends/llvm/", "backends/gpu/kernel.h", "llvm-c", "llvm/")
SYSTEM = (*BACKEND, "runtime/", "runtime/system/")
RUN = ("runtime/recipe/recipe.h", "runtime/recipe/run.h")
RULES = (*SYSTEM, "runtime/rules/", "runtime/recipe/engine.h", *RUN)
RECIPES = (*RULES, "runtime/rules/branch/", "runtime/rules/sweeps/", "runtime/recipe/")
# What a library that is compiled ahead of time carries can use nothing of the compiler.
CARRIED = (
    *EXECUTE,
    "ir/query.h",
    *RUN,
    "runtime/rules/",
    "runtime/system/buffers.h",
    "runtime/system/memory_limits.h",
    "runtime/engines/statevector/outputs.h",
)
ALLOWED = {
    "include/": ("ketjit.h",),
    "include/ketjit/": ("ketjit.h",),
    "support/": SUPPORT,
    "ir/": SUPPORT,
    "execute/": EXECUTE,
    "execute/active/": SUPPORT,
    "execute/bind/": EXECUTE,
    "execute/interpret/": EXECUTE,
    "execute/measure/": (*SUPPORT, "execute/"),
    "frontend/pauli/": IR,
    "frontend/qir/": IR,
    "frontend/qir/helper/": (*IR, "frontend/qir/", "llvm-c", "llvm/"),
    "frontend/stim/": IR,
    "frontend/qasm/": (*IR, "frontend/qasm/parse/"),
    "frontend/qasm/parse/": (*QASM, "frontend/qasm/elaborate/"),
    "frontend/qasm/elaborate/": QASM,
    "frontend/qasm/write/": QASM,
    "passes/": (*PASS, "passes/optimize/", "passes/reduce/"),
    "passes/clifford/": (*PASS, "passes/noise/", "execute/active/active.h"),
    "passes/derive/": PASS,
    "passes/noise/": (*PASS, "passes/derive/"),
    "passes/optimize/": PASS,
    "passes/reduce/": (*PASS, "passes/pipeline.h", "passes/derive/"),
    "passes/schedule/": (*PASS, "execute/plan.h"),
    "passes/shard/": (*PASS, "passes/schedule/"),
    "backends/": BACKEND,
    "backends/jit/": (*BACKEND, "backends/llvm/module.h"),
    "backends/gpu/": JIT,
    "backends/cpu/": (*JIT, "backends/gpu/listing.h"),
    "backends/cuda/": (*JIT, "backends/gpu/"),
    "backends/opencl/": (*JIT, "backends/gpu/"),
    "backends/mpi/": BACKEND,
    "backends/reference/": ("ketjit/backend.h",),
    "backends/llvm/": (*LLVM, "backends/llvm/cpu/", "backends/llvm/gpu/"),
    "backends/llvm/cpu/": LLVM,
    "backends/llvm/gpu/": LLVM,
    "runtime/": BACKEND,
    "runtime/system/": SYSTEM,
    "runtime/plugins/": SYSTEM,
    "runtime/recipe/": RECIPES,
    "runtime/recipe/recipe.h": CARRIED,
    "runtime/recipe/run.": CARRIED,
    "runtime/rules/": RULES,
    "runtime/rules/branch/": RULES,
    "runtime/rules/sweeps/": RULES,
    "runtime/engines/": (
        *RULES,
        "runtime/engines/",
        "runtime/engines/statevector/",
        "runtime/engines/linear/",
    ),
    "runtime/engines/statevector/outputs.": CARRIED,
    "runtime/aot/": (*RECIPES, "runtime/api/program.h", "runtime/engines/statevector/"),
    "runtime/aot/library/": CARRIED,
    "runtime/api/": (
        *RECIPES,
        *QASM,
        "frontend/pauli/",
        "frontend/qir/",
        "frontend/stim/",
        "runtime/aot/",
        "runtime/plugins/",
    ),
    "runtime/register/": (*SYSTEM, "runtime/api/circuit.h", "runtime/plugins/"),
    "frontend/cli/": COMMAND,
    "frontend/cli/bench/": COMMAND,
    "frontend/cli/commands/": COMMAND,
    "frontend/cli/formats/": COMMAND,
    "frontend/python/native/": ("ketjit.h",),
    "bench/": ("ketjit.h",),
    "examples/": ("ketjit.h", "ketjit/backend.h"),
}
# Every subfolder of these has their row, so a new engine needs none of its own.
OPEN = ("runtime/engines/", "examples/")
# Includes that none of these begin are the system's, or lie beside the file.
GUARDED = (*{key.split("/")[0] + "/" for key in ALLOWED}, "tests/", "ketjit", "llvm", "../")
MOST_AT_THE_TOP_OF_RUNTIME = 6


def folder_of(path):
    return path[: path.rfind("/") + 1]


def matches(path, entry):
    if entry.endswith("/") and entry not in (*OPEN, "llvm/"):
        return folder_of(path) == entry
    return path.startswith(entry)


def include_faults(path, text):
    key = max((key for key in ALLOWED if matches(path, key)), key=len, default=None)
    if key is None:
        yield f"{path}: its folder is not in the table"
        return
    allowed = (*ALLOWED[key], key if not key.endswith("/") else folder_of(path))
    for number, line in enumerate(text.splitlines(), 1):
        included = re.match(r'\s*#\s*include\s*["<](.*?)[">]', line)
        if included and included[1].startswith(GUARDED) and not any(matches(included[1], a) for a in allowed):
            yield f"{path}:{number}: {key} may not include {included[1]}"


def tag_faults(texts):
    """A name that is defined twice cannot be searched for, and no file can include both."""
    seen = {}
    for path, text in texts.items():
        for found in re.finditer(r"\b(?:struct|union|enum)\s+(\w+)\s*\{", text):
            place = f"{path}:{text.count(chr(10), 0, found.start()) + 1}"
            if seen.setdefault(found[1], place) != place:
                yield f"{place}: the tag {found[1]} is already defined at {seen[found[1]]}"


def faults(texts):
    for path, text in texts.items():
        yield from include_faults(path, text)
    # Each example is a program of its own.
    yield from tag_faults({path: text for path, text in texts.items() if not path.startswith("examples/")})
    if sum(folder_of(path) == "runtime/" for path in texts) > MOST_AT_THE_TOP_OF_RUNTIME:
        yield f"runtime/ has more than {MOST_AT_THE_TOP_OF_RUNTIME} files at its top"


if __name__ == "__main__":
    planted = {
        "ir/a.c": '#include "passes/pipeline.h"\n#include <llvm-c/Core.h>\nstruct twice {',
        "runtime/rules/b.c": '#include "runtime/api/bind.h"\ntypedef struct twice {',
        "runtime/new/c.c": "",
    }
    assert list(faults(planted)) == [
        "ir/a.c:1: ir/ may not include passes/pipeline.h",
        "ir/a.c:2: ir/ may not include llvm-c/Core.h",
        "runtime/rules/b.c:1: runtime/rules/ may not include runtime/api/bind.h",
        "runtime/new/c.c: its folder is not in the table",
        "runtime/rules/b.c:2: the tag twice is already defined at ir/a.c:3",
    ]
    texts = {path: Path(path).read_text() for path in sys.argv[1:] if not path.startswith("tests/")}
    sys.exit("\n".join(faults(texts)) or None)
