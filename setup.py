"""Build the compiled core: the loops once for each instruction set, the rest once."""

import os
import platform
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
# GCC would unroll the loops over lanes before it tries to vectorise them.
UNIX_FLAGS += ["--param=max-completely-peel-times=2", "-Wno-unused-command-line-argument"]
UNIX_FLAGS += ["--param=unroll-jam-max-unroll=0", "--param=loop-interchange-max-num-stmts=0"]
# GCC would also merge the commonest loops into one function with all the others.
UNIX_FLAGS += ["-fno-inline-functions-called-once", "-Wno-ignored-optimization-argument"]
MSVC_FLAGS = ["/O2", "/fp:precise"]
SANITIZE_FLAGS = ["-fsanitize=address", "-fno-omit-frame-pointer", "-g1"] if SANITIZE else []


class BuildExt(build_ext):
    """Adds the flags of whichever compiler was found, and compiles in parallel."""

    def build_extensions(self) -> None:
        flags = MSVC_FLAGS if self.compiler.compiler_type == "msvc" else UNIX_FLAGS
        for extension in self.extensions:
            extension.extra_compile_args += flags + SANITIZE_FLAGS
            extension.extra_link_args += SANITIZE_FLAGS
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()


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
