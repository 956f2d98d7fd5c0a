"""Build the compiled core: the loops once for each instruction set, the rest once."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("skftrl/_core")
WIDE_SETS = {
    "avx2": ["-mavx2"],
    "avx512": [
        *(f"-mavx512{part}" for part in ("f", "vl", "dq", "bw")),
        "-mprefer-vector-width=512",
    ],
}
HAS_WIDE_SETS = sys.platform == "linux" and platform.machine() == "x86_64"
SANITIZE = os.environ.get("SKFTRL_SANITIZE") == "1"

# Nothing here may reorder or fuse arithmetic: every instruction set must give the same bits.
UNIX_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
GCC_FLAGS = [
    # GCC would unroll or swap the loops over lanes before it tries to vectorise them.
    "--param=max-completely-peel-times=2",
    "--param=unroll-jam-max-unroll=0",
    "--param=loop-interchange-max-num-stmts=0",
    # It would copy short arrays in halves of a vector, and the next load would wait for those.
    "-fno-tree-loop-distribute-patterns",
    # It would merge the commonest loops into one function with all the others.
    "-fno-inline-functions-called-once",
]
MSVC_FLAGS = ["/O2", "/fp:precise"]
SANITIZE_FLAGS = ["-fsanitize=address", "-fno-omit-frame-pointer", "-g1"] if SANITIZE else []


class BuildExt(build_ext):
    """Adds the flags of whichever compiler was found, and compiles in parallel."""

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            flags = MSVC_FLAGS
        else:
            flags = UNIX_FLAGS + (GCC_FLAGS if self.is_gcc() else [])
        for extension in self.extensions:
            extension.extra_compile_args += flags + SANITIZE_FLAGS
            extension.extra_link_args += SANITIZE_FLAGS
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def is_gcc(self) -> bool:
        """Clang may be installed under that name too, so ask which macros it defines."""
        command = [*self.compiler.compiler_so, "-dM", "-E", "-x", "c", os.devnull]
        macros = subprocess.run(command, capture_output=True, text=True).stdout
        return "__GNUC__" in macros and "__clang__" not in macros


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[numpy.get_include(), CORE.as_posix()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=list(WIDE_SETS.get(source.stem, [])),
    )
    for source in sorted(CORE.rglob("*.pyx"))
    if HAS_WIDE_SETS or source.stem not in WIDE_SETS
]

setup(
    cmdclass={"build_ext": BuildExt},
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        nthreads=os.cpu_count() if sys.platform == "linux" else 0,  # elsewhere it would rerun this
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "initializedcheck": SANITIZE,
            "wraparound": False,
            "cdivision": True,
        },
    ),
)
