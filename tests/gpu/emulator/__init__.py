"""Run CUDA source on the CPU, checking its launch, its arguments and each access to memory.

This tests indexing, barriers and arithmetic. It says nothing about speed. It needs g++ on Linux.
"""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import threading
from pathlib import Path

import numpy as np

_HERE = Path(__file__).parent
_CACHE = _HERE / "__pycache__"
_FLAGS = [
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-march=native",
    "-fno-strict-aliasing",
    "-U_FORTIFY_SOURCE",
    "-w",
]
_HOOKED = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-nostdlib", "-fno-exceptions"]
_ENTRIES = """
extern "C" void emulated_entry(const long long* slots) { emulator::call(KERNEL, slots); }
extern "C" void emulated_parameters(char* text) { emulator::describe(KERNEL, text); }
"""
_lock = threading.Lock()  # the runtime holds one grid at a time


class LaunchError(RuntimeError):
    """The kernel would have failed on a GPU, or given a result by luck."""


def _build(source, *flags):
    key = hashlib.sha256(repr((source, _FLAGS, flags, os.uname().nodename)).encode()).hexdigest()[:24]
    library = _CACHE / f"{key}.so"
    if not library.exists():
        _CACHE.mkdir(exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        command = ["g++", *_FLAGS, "-xc++", "-", "-xnone", *flags, "-o", partial]
        subprocess.run(command, input=source, text=True, check=True)
        partial.replace(library)
    return library


@functools.cache
def _runtime():
    path = _build((_HERE / "runtime.cpp").read_text(), "-O2", "-fno-semantic-interposition")
    launch = ctypes.CDLL(path).launch
    launch.restype = ctypes.c_char_p
    return path, launch


def _as_call(statement):
    """Turn an asm statement into a call of the function named after its instruction."""
    instruction, numbers = statement[1], re.findall(r"%(\d+)", statement[2])
    operands = re.findall(r'"[=+]?[a-z]"\(([^()]*)\)', statement[3])
    return f"{instruction.replace('.', '_')}({', '.join(operands[int(number)] for number in numbers)});"


class Kernel:
    def __init__(self, source, name, options):
        translated = re.sub(r'asm(?: volatile)?\("([\w.]+) ([^"]*)"(.*?)\);', _as_call, source, flags=re.S)
        text = (_HERE / "cuda.h").read_text() + translated + _ENTRIES.replace("KERNEL", name)
        contraction = "off" if "--fmad=false" in options else "fast"
        flags = "-O1", f"-ffp-contract={contraction}", *_HOOKED, str(_runtime()[0]), "-lm"
        self._library = ctypes.CDLL(_build(text, *flags))
        description = ctypes.create_string_buffer(1024)
        with _lock:
            self._library.emulated_parameters(description)
        self._parameters = description.value.decode().split()
        bound = re.search(r"__launch_bounds__\((\w+)", source)
        self._most_threads = int(re.search(rf"#define {bound[1]} (\d+)", source)[1]) if bound else 1024

    def __call__(self, grid, block, arguments, shared):
        """Arguments are NumPy arrays, which stand for device memory, and NumPy scalars."""
        (x, y), (threads,) = (*grid, 1)[:2], block
        if not (0 < x < 2**31 and 0 < y < 2**16 and 0 < threads <= self._most_threads and threads % 32 == 0):
            raise LaunchError(f"a grid of {grid} blocks of {threads} threads is out of range")
        slots, spans = np.zeros(len(arguments), np.int64), []
        for i, (parameter, value) in enumerate(zip(self._parameters, arguments, strict=True)):
            pointer = isinstance(value, np.ndarray)
            if parameter[0] in "*!" and not pointer and value.dtype == np.int64 and value == 0:
                continue  # a null pointer
            if pointer != (parameter[0] in "*!") or value.dtype != parameter.lstrip("*!"):
                raise LaunchError(f"argument {i} is {value.dtype}, but the parameter is {parameter}")
            if pointer:
                slots[i] = value.ctypes.data
                if value.size:
                    spans.append((*np.lib.array_utils.byte_bounds(value), parameter[0] == "!"))
            else:
                slots[i : i + 1].view(value.dtype)[0] = value
        spans = np.array(spans, np.int64)
        with _lock:
            entry = self._library.emulated_entry
            problem = _runtime()[1](entry, slots.ctypes, spans.ctypes, len(spans), x, y, threads, shared)
        if problem:
            raise LaunchError(problem.decode())
