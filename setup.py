"""Compile the kernels. The search engine is built once per instruction set of the compiler's target."""

import os
import re
import tempfile
import threading
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

KERNELS = Path("src/fastknn/_kernels")
SIMD_HEADER = KERNELS / "engine/base/simd.h"
PUBLIC_HEADER = KERNELS.with_name("fastknn.h")
ENGINES = ["baseline", "avx2", "avx512", "neon"]
OTHER_MODULES = ["ragged"]

TRANSLATING = threading.Lock()

CHECKED = bool(os.environ.get("FASTKNN_CHECKED"))
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
}

# The predefined macros that tell compilers and targets apart.
MACROS = ["__clang__", "__MINGW32__", "__x86_64__", "_M_X64", "__aarch64__", "__LP64__", "_WIN64"]

# _kernels/__init__.py must check the processor for every feature here.
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni"]
NEON = ["-march=armv8.2-a+dotprod"]


def common_flags(is_msvc_style: bool, macros: set[str]) -> list[str]:
    if is_msvc_style:
        return ["/O2", "/fp:precise"]
    flags = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
    if CHECKED:
        flags += ["-O1", "-g1", *SANITIZERS]
    if "__clang__" not in macros:  # GCC would spend half of its time on Cython's temporaries
        flags += ["--param=sccvn-max-alias-queries-per-access=200", "--param=dse-max-alias-queries-per-store=8"]
    if "__MINGW32__" in macros and "__clang__" not in macros:
        # On Windows, GCC moves vectors as if the stack were aligned for them, and it is not (GCC PR 54412).
        flags.append("-Wa,-muse-unaligned-vector-move")
    return flags


def engine_flags(is_msvc_style: bool, macros: set[str]) -> dict[str, list[str]]:
    """The engines that the target can run, each with the flags that select its instructions."""
    if not macros & {"__LP64__", "_WIN64"}:
        raise PlatformError("fastknn needs a 64-bit Python, and this build is for a 32-bit one")
    engines: dict[str, list[str]] = {"baseline": []}
    if macros & {"__x86_64__", "_M_X64"}:
        if is_msvc_style and "__clang__" not in macros:
            engines |= {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
        else:
            engines |= {"avx2": AVX2, "avx512": AVX512}
    if "__aarch64__" in macros and not is_msvc_style:
        engines["neon"] = NEON
    return engines


def slice_flags(name: str, macros: set[str]) -> list[str]:
    """In a universal macOS build, a vector engine is for one processor: its own -arch replaces Python's two."""
    processor = {"avx2": "x86_64", "avx512": "x86_64", "neon": "arm64"}.get(name)
    is_universal = {"__x86_64__", "__aarch64__"} <= macros
    return ["-arch", processor] if processor and is_universal else []


def force_inlining(source: Path) -> None:
    """Inline exactly our `cdef inline` functions. Cython's own helpers share their macro, and some are recursive."""
    original = source.read_bytes()
    code = re.sub(rb"\bCYTHON_INLINE(?= [^(\n]*__pyx_f_7fastknn)", b"FORCE_INLINE", original)
    code = re.sub(rb"(?m)^static (?!\w+_INLINE)(?=[^(=\n]*__pyx_f_7fastknn\w+\()", b"static NEVER_INLINE ", code)
    if code != original:
        source.write_bytes(code)


class BuildKernels(build_ext):
    """Choose the engines and their flags once the compiler is known."""

    def build_extensions(self) -> None:
        is_msvc_style = self.compiler.compiler_type == "msvc"
        macros = self.predefined_macros()
        modules = engine_flags(is_msvc_style, macros) | {name: [] for name in OTHER_MODULES}
        self.extensions = [module for module in self.extensions if short_name(module) in modules]
        for module in self.extensions:
            name = short_name(module)
            module.extra_compile_args = common_flags(is_msvc_style, macros) + modules[name] + slice_flags(name, macros)
            module.extra_link_args = SANITIZERS + slice_flags(name, macros)
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        with TRANSLATING:  # Cython is not thread-safe, but a compiler can meanwhile work on an earlier module
            translate_to_c(ext)
        super().build_extension(ext)

    def predefined_macros(self) -> set[str]:
        """Which of MACROS the compiler defines. They are read from an object file, which has every -arch in it."""
        probe = "".join(f"#ifdef {macro}\nint defines{macro} = 1;\n#endif\n" for macro in MACROS)
        plain_object = "/GL-" if self.compiler.compiler_type == "msvc" else "-fno-lto"
        with tempfile.TemporaryDirectory() as directory:
            source = Path(directory, "probe.c")
            source.write_text(probe)
            [compiled] = self.compiler.compile([str(source)], output_dir=directory, extra_postargs=[plain_object])
            symbols = Path(compiled).read_bytes()
        return {macro for macro in MACROS if f"defines{macro}".encode() in symbols}


def short_name(module: Extension) -> str:
    return module.name.rpartition(".")[2]


def translate_to_c(module: Extension) -> None:
    build_dir = "build/c-checked" if CHECKED else "build/c"
    [translated] = cythonize([module], build_dir=build_dir, compiler_directives=DIRECTIVES)
    module.sources = translated.sources
    if short_name(module) in ENGINES:
        force_inlining(Path(module.sources[0]))


def extension(name: str) -> Extension:
    return Extension(
        f"fastknn._kernels.{name}",
        [str(KERNELS / f"{name}.pyx")],
        include_dirs=[str(SIMD_HEADER.parent), str(PUBLIC_HEADER.parent), numpy.get_include()],
        depends=[str(SIMD_HEADER), str(PUBLIC_HEADER)],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"), (f"FASTKNN_{name.upper()}", None)],
    )


if __name__ == "__main__":
    setup(
        ext_modules=[extension(name) for name in ENGINES + OTHER_MODULES],
        cmdclass={"build_ext": BuildKernels},
        options={"build_ext": {"parallel": len(ENGINES)}},
    )
