"""Process-wide choices: the compilation cache, the allocator and the matmul dtype."""

import ctypes
import os
import platform
from pathlib import Path

import jax
import platformdirs

_CACHE_BYTES = 2 * 2**30
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def prepare_process() -> None:
    """For entry points to call first. A library import changes nothing in its host process."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("oada_jax") / "compilations"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # Otherwise transformers warns that it has no PyTorch, which we never use.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """XLA allocates a step's scratch space anew each time, and glibc would page it in each time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)  # Other arenas send every large request to mmap.
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def matmul_dtype(requested: str = "auto") -> str:
    if requested != "auto":
        return requested
    return "bfloat16" if _has_bfloat16() else "float32"


def _has_bfloat16() -> bool:
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        cpu = Path("/proc/cpuinfo")
        return cpu.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpu.read_text().split())
    # NVIDIA has it from compute capability 8; AMD names its chips "gfx..." instead.
    major = str(getattr(device, "compute_capability", "")).split(".")[0]
    return not major.isdigit() or int(major) >= 8
