"""The compiled kernels. `engine` is the build of the search engine that suits this processor."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found,unused-ignore]

# Fastest first, each with what it needs of the processor and the operating system.
_REQUIREMENTS = {
    "avx512": ("AVX512F", "AVX512BW", "AVX512DQ", "AVX512VL", "AVX512VNNI"),
    "avx2": ("AVX2", "FMA3"),
    "neon": ("ASIMDDP",),
    "baseline": (),
}

AVAILABLE = [
    name
    for name, features in _REQUIREMENTS.items()
    if all(map(__cpu_features__.get, features))
    and (spec := find_spec(f"{__name__}.{name}"))
    and not str(spec.origin).endswith(".pyx")
]
if not AVAILABLE:
    raise ImportError(
        "fastknn's kernels are not built: this is a source checkout. Run `pip install -e .` in it, "
        "or `pip install .` and import fastknn from another directory."
    )

ISA = os.environ.get("FASTKNN_ISA") or AVAILABLE[0]
if ISA not in AVAILABLE:
    raise ImportError(f"FASTKNN_ISA={ISA!r} is not available on this machine; choose from {', '.join(AVAILABLE)}")

if TYPE_CHECKING:
    from . import baseline as engine
else:
    engine = import_module(f"{__name__}.{ISA}")

__all__ = ["AVAILABLE", "ISA", "engine"]
