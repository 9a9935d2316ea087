"""The compiled kernels. `engine` is the build of the search engine that suits this processor."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found,unused-ignore]

# Fastest first, each with what it needs of the processor and the operating system: all that a compiler may use under
# the flags in setup.py. MSVC's flags are the widest, and add LZCNT, MOVBE and AVX512CD.
_AVX2 = {"AVX", "AVX2", "FMA3", "POPCNT", "BMI", "BMI2", "LZCNT", "MOVBE"}
_REQUIREMENTS = {
    "avx512": _AVX2 | {"AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL", "AVX512VNNI"},
    "avx2": _AVX2,
    "neon": {"ASIMDDP"},
    "baseline": set(),
}

# NumPy 2.0 does not report these. Each has its CPUID leaf, register and bit.
_EBX, _ECX = 1, 2
_CPUID_BITS = {"BMI": (7, _EBX, 3), "BMI2": (7, _EBX, 8), "LZCNT": (0x80000001, _ECX, 5), "MOVBE": (1, _ECX, 22)}


def _is_built(name: str) -> bool:
    spec = find_spec(f"{__name__}.{name}")
    return spec is not None and not str(spec.origin).endswith(".pyx")


def _processor_features() -> set[str]:
    features = {name for name, is_present in __cpu_features__.items() if is_present}
    cpuid = import_module(f"{__name__}.baseline").cpuid
    for name, (leaf, register, bit) in _CPUID_BITS.items():
        if cpuid(leaf)[register] >> bit & 1:
            features.add(name)
    return features


def _supported_by(features: set[str]) -> list[str]:
    return [name for name, required in _REQUIREMENTS.items() if required <= features]


if not _is_built("baseline"):
    raise ImportError(
        "fastknn's kernels are not built: this is a source checkout. Run `pip install -e .` in it, "
        "or `pip install .` and import fastknn from another directory."
    )

AVAILABLE = [name for name in _supported_by(_processor_features()) if _is_built(name)]
ISA = os.environ.get("FASTKNN_ISA") or AVAILABLE[0]
if ISA not in AVAILABLE:
    raise ImportError(f"FASTKNN_ISA={ISA!r} is not available on this machine; choose from {', '.join(AVAILABLE)}")

if TYPE_CHECKING:
    from . import baseline as engine
else:
    engine = import_module(f"{__name__}.{ISA}")

__all__ = ["AVAILABLE", "ISA", "engine"]
