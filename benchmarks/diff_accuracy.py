"""How often a diff reports exactly the edits that were made to a real program, and no others.

Each set of seeds makes other edits. To judge a change to the matcher, name sets not yet tried.
"""

import argparse
import random
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness.text import clipped
from tests.diff.edits import EDITS, PROGRAMS, trial
from tests.diff.programs import real

MOST_EDITS = 4


def outcomes(seeds, trials):
    """For each trial that made an edit: its seed, its rows, its mistakes and `diff.equal`."""
    for name in PROGRAMS:
        program = real(name)
        for number in range(trials):
            seed = f"trial {number} of {name} in set {seeds}"
            rng = random.Random(seed)
            names = rng.choices(EDITS, k=rng.randint(1, MOST_EDITS))
            edits, diff, mistakes = trial(program, rng.random(), names)
            if edits:
                rows = (f"set {seeds}", program.compiler, f"{len(edits)} at once", "total")
                yield seed, rows, mistakes, diff.equal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="?", type=int, default=130, help="for each program and set")
    parser.add_argument("--sets", nargs="+", default=["1", "2", "3"], help="names of sets of seeds")
    arguments = parser.parse_args()
    made, exact, false_equals = Counter(), Counter(), 0
    for seeds in dict.fromkeys(arguments.sets):
        for seed, rows, mistakes, is_equal in outcomes(seeds, arguments.trials):
            made.update(rows)
            exact.update(() if mistakes else rows)
            false_equals += is_equal
            if mistakes:
                print(f"{seed}: {clipped('; '.join(mistakes), 200)}", flush=True)
    for row in sorted(made, key=lambda row: (row == "total", row.startswith("set "), row)):
        print(f"{row:10} {exact[row]:5,} of {made[row]:5,} exact  {exact[row] / made[row]:7.2%}")
    print(f"false equals: {false_equals}")


if __name__ == "__main__":
    main()
