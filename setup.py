"""Compile the kernels. The search engine is built once per instruction set of the target platform."""

import os
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/fastknn/_kernels")
PLATFORM = sysconfig.get_platform()
MSVC = PLATFORM.startswith("win")
CHECKED = bool(os.environ.get("FASTKNN_CHECKED"))

# Contraction into fused multiply-adds would make distances depend on the instruction set.
FLAGS = ["/O2", "/fp:precise"] if MSVC else ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
if CHECKED:
    FLAGS += ["-O1", "-g1", *SANITIZERS]

INSTRUCTION_SETS = {"baseline": []}
if PLATFORM.endswith(("x86_64", "amd64")):
    avx2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
    avx512 = [*avx2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni"]
    INSTRUCTION_SETS["avx2"] = ["/arch:AVX2"] if MSVC else avx2
    INSTRUCTION_SETS["avx512"] = ["/arch:AVX512"] if MSVC else avx512
elif PLATFORM.endswith(("aarch64", "arm64")) and not MSVC:
    INSTRUCTION_SETS["neon"] = ["-march=armv8.2-a+dotprod"]


def extension(name: str, flags: list[str]) -> Extension:
    return Extension(
        f"fastknn._kernels.{name}",
        [str(KERNELS / f"{name}.pyx")],
        include_dirs=[str(KERNELS), numpy.get_include()],
        depends=[str(KERNELS / "simd.h")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"), (f"FASTKNN_{name.upper()}", None)],
        extra_compile_args=FLAGS + flags,
        extra_link_args=SANITIZERS,
    )


modules = INSTRUCTION_SETS | {"geometry": [], "ragged": [], "vote": []}
setup(
    ext_modules=cythonize(
        [extension(name, flags) for name, flags in modules.items()],
        build_dir="build/checked" if CHECKED else "build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
