"""Whether any one field of real PopART IR can change without the diff saying so."""

import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.diff.mutations import mutants, outcome
from tests.recordings import recording, recording_text

# The smallest first: each kind of change is made once, in the first program that allows it.
PROGRAMS = (
    *("control_flow", "mlp-sgd", "mlp-lamb", "feed_forward-momentum", "attention-fused_qkv"),
    *("tied_gather-sgd-4_splits-fused-outlined", "resnet-group_norm-2_replicas"),
    *("resnet-batch_norm", "encoder-pipelined", "encoder-phased", "bert-checkpoint"),
    "encoder-explicit",
)


def main():
    seen, outcomes = set(), Counter()
    for name in PROGRAMS:
        for kind, text in mutants(recording_text("3.4", name), seen):
            result = outcome(recording("3.4", name), text)
            outcomes[result] += 1
            if result in ("equal", "unnamed"):
                print(f"{result}: {name}, {kind}")
    counts = ", ".join(f"{count:,} {result}" for result, count in outcomes.most_common())
    print(f"{len(seen):,} changes to {len({kind[0] for kind in seen})} op types: {counts}")


if __name__ == "__main__":
    main()
