"""Prints cprior's seconds for chance and loss. It needs NumPy 1, so it runs in its own Python."""

import sys
import time
import timeit

from cprior.models import BernoulliABTest, BernoulliModel, BernoulliMVTest

counts = list(map(int, sys.argv[1:]))


def run_cprior():
    pairs = zip(counts[::2], counts[1::2], strict=True)
    models = [
        BernoulliModel(alpha=1 + successes, beta=1 + trials - successes)
        for trials, successes in pairs
    ]
    if len(models) == 2:
        test = BernoulliABTest(*models)
        return test.probability(variant="all"), test.expected_loss(variant="all")
    test = BernoulliMVTest(dict(zip("ABC", models, strict=True)))
    return [
        (test.probability_vs_all(variant=v), test.expected_loss_vs_all(variant=v)) for v in "ABC"
    ]


timer = timeit.Timer(run_cprior, timer=time.process_time)
call_count = max(1, round(0.05 / timer.timeit(1)))
print(min(timer.repeat(7, call_count)) / call_count)
