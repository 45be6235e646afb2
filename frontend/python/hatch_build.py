"""Builds the C code with Autotools for the wheel, and generates `configure` for the sdist."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.sdist import SdistBuilder

ADVICE = """
ketjit is built from C source. On Debian or Ubuntu, install what that needs with:

    apt install gcc g++ make pkg-config autoconf automake libtool python3-dev \\
        llvm-22-dev libxxhash-dev libffi-dev libzstd-dev zlib1g-dev

Any LLVM from 19 on will do; set LLVM_CONFIG to choose one."""


def run(folder: Path, *command: str) -> None:
    if not shutil.which(folder / command[0] if "/" in command[0] else command[0]):
        sys.exit(f"error: {command[0]} is missing.\n{ADVICE}")
    if subprocess.run(command, cwd=folder, check=False).returncode:
        sys.exit(f"error: {command[0]} failed; the cause is above.\n{ADVICE}")


def generated_files(folder: Path) -> list[Path]:
    """What autoreconf writes. Git ignores these, and so Hatch does too."""
    patterns = ("configure", "Makefile.in", "aclocal.m4", "build-aux/*", "m4/libtool.m4", "m4/lt*.m4")
    return [path.relative_to(folder) for pattern in patterns for path in folder.glob(pattern)]


class AutotoolsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("error: ketjit has no editable install. In a checkout, use ./dev python.")
        self.scratch = tempfile.TemporaryDirectory(prefix="ketjit-")
        source = Path(self.scratch.name, "source")
        self.copy_source(source)
        if self.target_name == "sdist":
            build_data["force_include"] |= {str(source / path): str(path) for path in generated_files(source)}
        else:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data |= {"pure_python": False, "tag": f"cp311-abi3-{platform}"}
            build_data["force_include"] |= self.build(source)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()

    def copy_source(self, source: Path) -> None:
        """Building in a copy leaves the checkout alone, however it is named or has been configured."""
        root = Path(self.root)
        is_sdist = (root / "PKG-INFO").exists()
        paths = [Path(file.relative_path) for file in SdistBuilder(self.root).recurse_project_files()]
        for path in paths + (generated_files(root) if is_sdist else []):
            (source / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / path, source / path)
            # With equal times, make does not call Autotools, which an sdist must not need.
            os.utime(source / path, (1e9, 1e9))
        if not is_sdist:
            run(source, "autoreconf", "--install", "--force")

    def build(self, source: Path) -> dict[str, str]:
        stage = source.with_name("stage")
        options = ["--enable-wheel", "--prefix=/usr", "--libdir=/usr/lib", "--disable-dependency-tracking"]
        run(source, "./configure", *options, f"PYTHON={sys.executable}")
        run(source, "make", f"-j{len(os.sched_getaffinity(0))}")
        run(source, "make", "install-strip", f"DESTDIR={stage}")
        prefix = stage / "usr"
        # A wheel has no links, so the library goes in once, under the name that the loader asks for.
        library = prefix / "lib/libketjit.so.0"
        files = {str(library.resolve()): "ketjit/lib/libketjit.so.0"}
        files[str(prefix / "_native.so")] = "ketjit/_native.abi3.so"
        for pattern in (
            "bin/*",
            "lib/ketjit/*.so",
            "lib/ketjit/ketjit-qir",
            "include/**/*.h",
            "share/doc/ketjit/licences/*",
        ):
            files |= {str(path): f"ketjit/{path.relative_to(prefix)}" for path in prefix.glob(pattern)}
        return files
