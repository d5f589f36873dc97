"""The time and memory of capturing and diffing GPT-2 at its real size, with random weights.

Needs the `transformers` extra. Times are of the processor, so that other work moves them little.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
from harness.child.requests import Requests

ROWS, LENGTH = 1, 128


def training(activation: str) -> harness.TorchModel:
    import torch
    import transformers

    config = transformers.GPT2Config(activation_function=activation, use_cache=False)
    model = transformers.GPT2LMHeadModel(config).train()
    model.loss_type = "ForCausalLM"  # Left unset, it logs a warning, which breaks the graph.
    ids = torch.randint(config.vocab_size, (ROWS, LENGTH))
    optimizer = torch.optim.AdamW(model.parameters())
    return harness.TorchModel(model, {"input_ids": ids, "labels": ids}, optimizer)


def report(what: str) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"{what}: {time.process_time():.1f} s and {peak:,.0f} MiB for the process", flush=True)


def capture(activation: str, path: Path) -> None:
    import transformers.modeling_utils  # noqa: F401  # Before the build, which seeds torch.

    requests, device = Requests(), {"kind": "cpu", "architecture": "cpu", "threads": 1}
    requests.build("__main__:training", {"activation": activation}, device, seed=0)
    path.write_bytes(requests.structure()["ir"])
    report(f"capturing with {activation}, {path.stat().st_size / 2**20:.1f} MiB of text")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.json") for name in ("gelu_new", "relu")]
        for path in paths:
            subprocess.run([sys.executable, __file__, path.stem, path], check=True)
        before, after = map(harness.load, paths)
        diff = harness.compare(before, after)
    kernels = len(before.levels["kernels"].ops)
    report(f"diffing {len(before.ops):,} ops and {kernels:,} kernels")
    for finding in diff.findings:
        print(f"  {finding.summary}")


if __name__ == "__main__":
    capture(sys.argv[1], Path(sys.argv[2])) if sys.argv[1:] else main()
