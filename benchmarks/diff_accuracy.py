"""How often a diff reports exactly the edits that were made to a real program, and no others.

python benchmarks/diff_accuracy.py [TRIALS FOR EACH PROGRAM]
"""

import random
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.diff.edits import EDITS, PROGRAMS, trial
from tests.diff.programs import real

MOST_EDITS = 4


def main(trials):
    made, exact, false_equals = Counter(), Counter(), 0
    for name in PROGRAMS:
        program = real(name)
        for number in range(trials):
            rng = random.Random(f"trial {number} of {name}")
            names = rng.choices(EDITS, k=rng.randint(1, MOST_EDITS))
            edits, diff, mistakes = trial(program, rng.random(), names)
            if edits:
                rows = ("all", program.compiler, f"{len(edits)} at once")
                made.update(rows)
                exact.update(() if mistakes else rows)
                false_equals += diff.equal
    for row in sorted(made, reverse=True):
        print(f"{row:10} {exact[row]:5,} of {made[row]:5,} exact  {exact[row] / made[row]:7.2%}")
    print(f"false equals: {false_equals} (goal: none, and 99% of all trials exact)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 130)
