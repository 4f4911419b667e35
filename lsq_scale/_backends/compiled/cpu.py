"""The host's processor, as LLVM sees it."""

import functools
from typing import Any, NamedTuple

import llvmlite.binding as llvm


class Processor(NamedTuple):
    triple: str
    name: str
    features: str
    """LLVM's list, such as "+avx2,-avx512f"."""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_supported(self) -> bool:
        """Whether it has vectors with a fused multiply-add, on which the exact products rest."""
        return self.is_arm or (self.has("avx2") and self.has("fma"))

    @property
    def lanes(self) -> int:
        """The float64 values in a vector register."""
        if self.is_arm:
            return 2
        return 8 if self.has("avx512f") else 4

    @property
    def registers(self) -> int:
        return 32 if self.is_arm or self.has("avx512f") else 16

    def target_machine(self) -> Any:
        target = llvm.Target.from_triple(self.triple)
        # Numba's choices for code that is loaded into a running process.
        reloc = "static" if target.name.startswith("x86") else "default"
        return target.create_target_machine(
            cpu=self.name, features=self.features, opt=3, reloc=reloc, codemodel="jitdefault", jit=True
        )


@functools.cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(
        triple=llvm.get_process_triple(),
        name=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
    )
