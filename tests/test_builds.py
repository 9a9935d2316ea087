"""What setup.py and the headers do with other compilers and targets, and which engine a processor gets."""

import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from numpy._core._multiarray_umath import __cpu_features__
from setuptools import Distribution
from setuptools.errors import PlatformError

from fastknn import _kernels

ROOT = Path(__file__).parents[1]
HEADERS = ROOT / "src/fastknn/_kernels/engine/base"
script = SimpleNamespace(**runpy.run_path(str(ROOT / "setup.py")))

X86_ENGINES = ["baseline", "avx2", "avx512"]
GCC = {"__x86_64__", "__LP64__"}
MINGW = {"__x86_64__", "_M_X64", "_WIN64", "__MINGW32__"}
MSVC = {"_M_X64", "_WIN64"}
CLANG_CL = MSVC | {"__x86_64__", "__clang__"}
UNIVERSAL = {"__x86_64__", "__aarch64__", "__LP64__", "__clang__"}
HASWELL = {"AVX", "AVX2", "FMA3", "POPCNT", "BMI", "BMI2", "LZCNT", "MOVBE"}
CASCADE_LAKE = HASWELL | {"AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL", "AVX512VNNI"}


def needs(program):
    is_usable = sys.platform == "linux" and platform.machine() == "x86_64" and shutil.which(program)
    return pytest.mark.skipif(not is_usable, reason=f"needs {program} on Linux x86-64")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def gcc_assembly(tmp_path):
    def compile_code(code, engine):
        (tmp_path / "code.c").write_text(code)
        flags = [f"-I{HEADERS}", f"-DFASTKNN_{engine.upper()}", *script.engine_flags(False, GCC)[engine]]
        return run("gcc", "-O3", *flags, "-S", "code.c", "-o", "-", cwd=tmp_path)

    return compile_code


@pytest.fixture
def clang_cl_assembly(tmp_path):
    # Stand-ins for the headers of Windows's C library.
    (tmp_path / "math.h").touch()
    (tmp_path / "string.h").write_text("#define memcpy __builtin_memcpy\n#define memset __builtin_memset\n")

    def compile_code(code, engine):
        (tmp_path / "code.c").write_text(code)
        clang_cl = ["clang", "--driver-mode=cl", "--target=x86_64-pc-windows-msvc", "/clang:-ffreestanding"]
        flags = script.common_flags(True, CLANG_CL) + script.engine_flags(True, CLANG_CL)[engine]
        run(
            *clang_cl, "/I.", f"/I{HEADERS}", f"/DFASTKNN_{engine.upper()}", *flags, "/c", "/FA", "code.c", cwd=tmp_path
        )
        return (tmp_path / "code.asm").read_text()

    return compile_code


@pytest.mark.parametrize(
    ("is_msvc_style", "macros", "engines"),
    [
        pytest.param(False, GCC, X86_ENGINES, id="x86-64"),
        pytest.param(False, {"__aarch64__", "__LP64__"}, ["baseline", "neon"], id="aarch64"),
        pytest.param(False, {"__LP64__"}, ["baseline"], id="another processor"),
        pytest.param(False, UNIVERSAL, [*X86_ENGINES, "neon"], id="universal2"),
        pytest.param(False, MINGW, X86_ENGINES, id="MinGW"),
        pytest.param(True, MSVC, X86_ENGINES, id="MSVC"),
        pytest.param(True, CLANG_CL, X86_ENGINES, id="clang-cl"),
        pytest.param(True, {"_WIN64"}, ["baseline"], id="MSVC for Arm"),
    ],
)
def test_each_target_gets_its_engines(is_msvc_style, macros, engines):
    assert list(script.engine_flags(is_msvc_style, macros)) == engines


def test_flags_are_in_the_compilers_own_language():
    assert script.engine_flags(True, MSVC)["avx2"] == ["/arch:AVX2"]
    assert "-mavx2" in script.engine_flags(False, MINGW)["avx2"]
    assert "-ffp-contract=off" in script.common_flags(False, MINGW)


def test_only_gcc_on_windows_avoids_aligned_moves():
    flag = "-Wa,-muse-unaligned-vector-move"
    assert flag in script.common_flags(False, MINGW)
    assert flag not in script.common_flags(False, MINGW | {"__clang__"})
    assert flag not in script.common_flags(False, GCC)


def test_a_universal_build_compiles_each_vector_engine_for_one_processor():
    assert script.slice_flags("avx2", UNIVERSAL) == script.slice_flags("avx512", UNIVERSAL) == ["-arch", "x86_64"]
    assert script.slice_flags("neon", UNIVERSAL) == ["-arch", "arm64"]
    assert script.slice_flags("baseline", UNIVERSAL) == script.slice_flags("ragged", UNIVERSAL) == []
    assert script.slice_flags("avx2", GCC) == []


@pytest.mark.parametrize(
    ("compiler", "macros"),
    [
        pytest.param("gcc", GCC, marks=needs("gcc")),
        pytest.param("gcc -flto", GCC, marks=needs("gcc")),
        pytest.param("clang --target=arm64-apple-macos11", UNIVERSAL - {"__x86_64__"}, marks=needs("clang")),
        pytest.param("clang --target=x86_64-windows-gnu", MINGW - {"_M_X64"} | {"__clang__"}, marks=needs("clang")),
    ],
)
def test_the_target_is_the_compilers_and_not_the_hosts(compiler, macros, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setenv("CFLAGS", "-O2")
    found = []

    class Probe(script.BuildKernels):
        def build_extensions(self):
            found.append(self.predefined_macros())

    Distribution({"ext_modules": [script.extension("baseline")], "cmdclass": {"build_ext": Probe}}).run_command(
        "build_ext"
    )
    assert found == [macros]


@needs("gcc")
@pytest.mark.parametrize("flag", ["-m32", "-mx32"])
def test_a_32_bit_build_is_refused(flag, monkeypatch):
    monkeypatch.setenv("CC", f"gcc {flag}")
    monkeypatch.setenv("CFLAGS", "-O2")
    project = Distribution(
        {"ext_modules": [script.extension("ragged")], "cmdclass": {"build_ext": script.BuildKernels}}
    )
    with pytest.raises(PlatformError, match="64-bit Python"):
        project.run_command("build_ext")


def test_our_inline_functions_are_forced_inline_and_cythons_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script.KERNELS.mkdir(parents=True)
    shutil.copytree(HEADERS, script.SIMD_HEADER.parent)
    script.PUBLIC_HEADER.touch()
    (script.KERNELS / "baseline.pyx").write_text(
        "cdef inline int twice(int n) noexcept:\n    return 2 * n\n\ndef call(int n):\n    return twice(n)\n"
    )
    module = script.extension("baseline")
    script.translate_to_c(module)
    forced = re.findall(r"FORCE_INLINE [^(]*?(\w+)\(", Path(module.sources[0]).read_text())
    assert set(forced) == {"__pyx_f_7fastknn_8_kernels_8baseline_twice"}


@needs("gcc")
def test_the_primitives_leave_cythons_recursive_helpers_alone(gcc_assembly):
    code = """
        #define CYTHON_INLINE inline
        #include "simd.h"
        int next(int);
        static CYTHON_INLINE int helper(int n) { return n ? next(helper(next(n))) : 0; }
        int call(int n) { return helper(n); }
    """
    assert "call:" in gcc_assembly(code, "baseline")


@needs("clang")
def test_clang_cl_fuses_nothing(clang_cl_assembly):
    code = '#include "simd.h"\ndouble add_square(double sum, double x) { return sum + x * x; }'
    assembly = clang_cl_assembly(code, "avx2")
    assert "vmulsd" in assembly
    assert "vfmadd" not in assembly


@needs("clang")
def test_clang_cl_compiles_vnni(clang_cl_assembly):
    code = '#include "simd.h"\nvoid dot(vi *v) { v[0] = vi_dot(v[0], v[1], v[2]); }'
    assert "vpdpbusd" in clang_cl_assembly(code, "avx512")


@needs("gcc")
def test_a_spilled_mask_is_stored_as_wide_as_it_is_reloaded(gcc_assembly):
    code = """
        #include "simd.h"
        void use(unsigned);
        /* With these registers taken, the mask outlives the call on the stack. */
        #define SPILL(name, type, compare) unsigned name(type *v) { \\
            unsigned mask = compare(v[0], v[1]); \\
            use(mask); \\
            __asm__ volatile("" ::: "rbx", "r12", "r13", "r14", "r15"); \\
            return mask; }
        SPILL(less_ints, vi, vi_less)
        SPILL(equal_ints, vi, vi_equal)
        SPILL(less_floats, vf, vf_less)
        SPILL(less_doubles, vd, vd_less)
    """
    assembly = gcc_assembly('#pragma GCC optimize("no-omit-frame-pointer")' + code, "avx512")
    assert re.search(r"movl\s+%e\w+, -?\d*\(%r[sb]p\)", assembly)
    assert not re.search(r"kmov[bw]\s+%k\d, -?\d*\(", assembly)


@needs("gcc")
def test_a_mask_for_a_masked_instruction_stays_in_its_register(gcc_assembly):
    code = """
        #include "simd.h"
        void select_lanes(vi *v) { v[0] = vi_select(vi_less(v[0], v[1]), v[2], v[3]); }
        void pack_lanes(vi *v) { vi_pack(v, v[0], vi_less(v[0], v[1])); }
        void count_lanes(vi *v) { v[0] = vi_count_less(v[0], v[1], v[2]); }
    """
    assert "kmov" not in gcc_assembly(code, "avx512")


def test_an_engine_needs_every_feature_that_it_is_compiled_for():
    assert _kernels._supported_by(CASCADE_LAKE) == ["avx512", "avx2", "baseline"]
    for feature in HASWELL:
        assert _kernels._supported_by(CASCADE_LAKE - {feature}) == ["baseline"]
    for feature in CASCADE_LAKE - HASWELL:
        assert _kernels._supported_by(CASCADE_LAKE - {feature}) == ["avx2", "baseline"]
    for engine, flags in script.engine_flags(False, GCC).items():
        features = {flag.removeprefix("-m").upper().replace("FMA", "FMA3") for flag in flags}
        assert features <= _kernels._REQUIREMENTS[engine]


@pytest.mark.skipif("BMI" not in __cpu_features__, reason="this NumPy does not report them")
def test_cpuid_agrees_with_numpy(monkeypatch):
    monkeypatch.setattr(_kernels, "__cpu_features__", {})
    assert _kernels._processor_features() == {name for name in _kernels._CPUID_BITS if __cpu_features__[name]}


@needs("qemu-x86_64")
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="AddressSanitizer does not run under qemu")
@pytest.mark.parametrize(("processor", "engine"), [("Haswell", "avx2"), ("Haswell,-bmi1,-bmi2", "baseline")])
def test_a_virtual_processor_gets_an_engine_that_it_can_run(processor, engine, monkeypatch):
    monkeypatch.delenv("FASTKNN_ISA", raising=False)
    code = "import fastknn; print(fastknn._kernels.ISA, fastknn.build([[0], [1], [9]]).query([8])[1].item())"
    printed = run("qemu-x86_64", "-cpu", processor, sys.executable, "-c", code, cwd=Path(_kernels.__file__).parents[2])
    assert printed.split() == [engine, "2"]
