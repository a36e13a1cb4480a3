"""Process-wide choices: the compilation cache, the allocator and the matmul types."""

import ctypes
import mmap
import os
import platform
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import jax
import platformdirs

_CACHE_BYTES = 2 * 2**30
_HUGE_HEAP_BYTES = 4 * 2**30
_ACCELERATORS = ("jax_plugins", "libtpu")
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def prepare_process() -> None:
    """For entry points to call first. A library import changes nothing in its host process."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("oada_jax") / "compilations"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        _drop_unfinished_compilations(folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # Known before JAX finds its devices, which is too late for XLA's flags.
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not any(map(find_spec, _ACCELERATORS)):
        _keep_rematerialisation()
        if platform.libc_ver()[0] == "glibc":
            _tune_allocator()


def _keep_rematerialisation() -> None:
    """XLA's CPU compiler drops the barriers that `train.remat` needs, and merges the two passes."""
    if "xla_disable_hlo_passes" not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} --xla_disable_hlo_passes=cse_barrier_expander".strip()


def _drop_unfinished_compilations(folder: Path) -> None:
    """JAX writes an entry's time last. One without it, left by a kill, blocks every later write."""
    for entry in folder.glob("*-cache"):
        if not entry.with_name(entry.name.removesuffix("cache") + "atime").exists():
            entry.unlink(missing_ok=True)


def _tune_allocator() -> None:
    """XLA allocates a step's scratch space anew each time, and glibc would page it in each time.

    With one arena, a GPU's many compiler threads would queue for it.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_ARENA_MAX, 1)  # Other arenas send every large request to mmap.
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    # Marks address space for huge pages and hands it back to the heap. It takes no memory yet.
    libc.valloc.restype, size = ctypes.c_void_p, ctypes.c_size_t(_HUGE_HEAP_BYTES)
    if heap := ctypes.c_void_p(libc.valloc(size)):
        libc.madvise(heap, size, getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL))
        libc.free(heap)


def peak_gigabytes() -> float:
    """Of this process's main memory."""
    import resource  # Windows lacks it, and a tagger does not need it.

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


@cache
def cpu_flags() -> frozenset[str]:
    """Only Linux lists them."""
    cpu = Path("/proc/cpuinfo")
    return frozenset(cpu.read_text().split() if cpu.exists() else ())


def matmul_types(requested: str = "auto") -> tuple[str, bool]:
    """The dtype of matmul operands, and whether weights that do not change take int8 instead."""
    if requested != "auto":
        return requested, False
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        has_bfloat16 = bool(cpu_flags() & {"avx512_bf16", "amx_bf16"})
        return "bfloat16" if has_bfloat16 else "float32", "avx2" in cpu_flags()
    # NVIDIA has bfloat16 from compute capability 8; AMD names its chips "gfx..." instead.
    major = str(getattr(device, "compute_capability", "")).split(".")[0]
    return "float32" if major.isdigit() and int(major) < 8 else "bfloat16", False
