"""Reading machine code, for what the PTX does not show: ptxas moves loads as it sees fit."""

import re
import shutil
import subprocess
from importlib import metadata


def find_disassembler():
    try:
        files = metadata.files("nvidia-cuda-nvdisasm")
    except metadata.PackageNotFoundError:
        return shutil.which("nvdisasm")
    return next(file.locate() for file in files if file.stem == "nvdisasm")


def row_loop(disassembler, cubin):
    """Return the instructions of the longest loop that loads and multiplies, as (opcode, operands)."""
    text = subprocess.run([disassembler, "-c", cubin], capture_output=True, text=True, check=True).stdout
    code = []
    labels = {}
    loops = []
    for label, opcode, operands in re.findall(r"^(\.L\w+):|\*/ +(?:@\S+ )?([A-Z]\S*)(.*);", text, re.M):
        if label:
            labels[label] = len(code)
            continue
        code.append((opcode, operands))
        target = re.search(r"\.L\w+", operands)
        if opcode.startswith("BRA") and target[0] in labels:
            loops.append(code[labels[target[0]] :])
    return max((loop for loop in loops if _has(loop, "LDG") and _has(loop, "DFMA", "DMMA")), key=len)


def _has(code, *opcodes):
    return any(opcode.startswith(opcodes) for opcode, _ in code)


def bytes_in_flight(code):
    """Return the most bytes that a thread has asked for, from global memory, and not yet used.

    In code for the tensor cores, only those count that are on their way while it multiplies.
    """
    counted = "DMMA" if _has(code, "DMMA") else "LDG"
    pending = set()  # registers
    most = 0
    for opcode, operands in code:
        registers = [int(number) for number in re.findall(r"\bR(\d+)", operands)]
        # An operand of 64 bits is named by its first register.
        width = 2 if opcode.startswith(("DADD", "DMUL", "DFMA")) else 1
        pending -= {register + i for register in registers for i in range(width)}
        if opcode.startswith("LDG"):
            words = 4 if ".128" in opcode else 2 if ".64" in opcode else 1
            pending |= set(range(registers[0], registers[0] + words))
        if opcode.startswith(counted):
            most = max(most, 4 * len(pending))
    return most
