"""Builds libcasement into the package, from the Go code in the folder above."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CAPI = Path(__file__).resolve().parent.parent / "capi"


class BuildLibrary(build_ext):
    """Makes the one "extension" a plain shared library, which ctypes loads."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        if not CAPI.is_dir():
            raise SystemExit(f"{CAPI} is missing: build from a checkout of all of Casement, or from its git URL")
        if shutil.which("go") is None:
            raise SystemExit("building casement needs Go 1.26 and a C compiler, and there is no go in PATH")
        library = Path(self.get_ext_fullpath(ext.name)).resolve()
        flags = ["-tags=capi", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s"]
        subprocess.run(["go", "build", *flags, "-o", library], cwd=CAPI, env=os.environ | {"CGO_ENABLED": "1"}, check=True)
        library.with_suffix(".h").unlink(missing_ok=True)


setup(
    ext_modules=[Extension("casement.libcasement", sources=[])],
    cmdclass={"build_ext": BuildLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},  # the library uses nothing of Python's, so one wheel serves all
)
