from harness.ir.model import Stash  # SHIM
from harness.ir.program import Program


def find_stashes(program: Program) -> "tuple[Stash, ...]":
    return program.stash_buffers
