"""Builds libcasement into the package, from the Go code in the folder above or from an sdist's copy of that."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

try:
    from setuptools.command.bdist_wheel import bdist_wheel
except ImportError:  # before setuptools 70.1
    from wheel.bdist_wheel import bdist_wheel

HERE = Path(__file__).resolve().parent
MODULE = HERE / "go" if (HERE / "go").is_dir() else HERE.parent
NEEDED_OF_MODULE = ("go.mod", "go.sum", "capi", "codec", "internal", "segment")
ENGINE = "libcasement-engine.so"


def require_module() -> None:
    if not (MODULE / "capi").is_dir():
        raise SystemExit(f"{MODULE / 'capi'} is missing: build from a checkout of all of Casement, its git URL or an sdist")


class BuildLibrary(build_ext):
    """Makes the one "extension" a plain shared library, which ctypes loads, with the engine beside it."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        require_module()
        if shutil.which("go") is None:
            raise SystemExit("building casement needs Go 1.26 and a C compiler, and there is no go in PATH")
        self.built = Path(self.get_ext_fullpath(ext.name)).resolve()
        subprocess.run(["sh", MODULE / "capi/build.sh", self.built.parent, self.built.name, "loader/python.c"], check=True)

    def copy_extensions_to_source(self) -> None:
        """Serves an editable install."""
        super().copy_extensions_to_source()
        self.copy_file(str(self.built.with_name(ENGINE)), str(HERE / "src/casement" / ENGINE))


class SourceWithModule(sdist):
    """Adds the Go code."""

    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        require_module()
        super().make_release_tree(base_dir, files)
        unneeded = shutil.ignore_patterns("*_test.go", "testdata", "testing", "build", "example")
        Path(base_dir, "go").mkdir()
        for name in NEEDED_OF_MODULE:
            if (MODULE / name).is_dir():
                shutil.copytree(MODULE / name, Path(base_dir, "go", name), ignore=unneeded)
            else:
                shutil.copy(MODULE / name, Path(base_dir, "go"))


class WheelForAnyPython(bdist_wheel):
    """The library uses nothing of Python's, so one wheel serves all, the free-threaded ones too."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("casement.libcasement", sources=[])],
    cmdclass={"build_ext": BuildLibrary, "sdist": SourceWithModule, "bdist_wheel": WheelForAnyPython},
)
