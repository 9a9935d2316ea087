"""Fast, exact and reproducible k-nearest-neighbour search and classification."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from . import _kernels
from ._learn.predict import classify, classify_proba, explain, regress
from ._learn.select import select_k
from ._learn.voters import Voters
from ._learn.weights import learn_weights
from ._results import Explanation, Neighborhoods, Selection, Trace
from ._runtime.limits import thread_count as _thread_count
from ._tree import KDTree, build, load, nearest, query

__version__ = "0.1.0"
_c_table = _kernels.engine.c_table  # fastknn.h imports it by this name

__all__ = [
    "Explanation",
    "KDTree",
    "Neighborhoods",
    "Selection",
    "Trace",
    "Voters",
    "build",
    "classify",
    "classify_proba",
    "explain",
    "get_include",
    "learn_weights",
    "load",
    "nearest",
    "query",
    "regress",
    "select_k",
    "show_config",
]


def __getattr__(name: str) -> ModuleType:
    """The adapters need other packages, so they load on first use."""
    if name in ("dask", "numba", "plot", "scipy", "sklearn"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def get_include() -> str:
    """The folder of fastknn.h and capi.pxd."""
    return str(Path(__file__).parent)


def show_config() -> None:
    """Print the version, the instruction set in use and the default thread count."""
    print(f"fastknn {__version__}")
    print(f"instruction set: {_kernels.ISA}")
    print(f"default threads: {_thread_count(None)}")
