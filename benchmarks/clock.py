"""Timing jobs against each other."""

import gc
import time


def best_seconds(*jobs, rounds, clock=time.process_time):
    """Each job's fastest of several turns. The collector runs as it would for a user."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            gc.collect()
            start = clock()
            result = job()
            best[index] = min(best[index], clock() - start)
            del result
    return best
