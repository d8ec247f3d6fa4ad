import hashlib

import numpy as np
import pytest
from scipy import stats

import bayeslift as bl


def test_assign_follows_documented_hash():
    """Expected values: the rule of the manual, written out with hashlib."""
    for user in [*range(300), "zoë@example.org"]:
        fraction = int(hashlib.sha256(f"checkout:{user}".encode()).hexdigest()[:16], 16) / 2**64
        assert bl.assign(user, "checkout", {"old": 9, "new": 1}) == (
            "old" if fraction < 0.9 else "new"
        )


def test_assign_is_invariant_to_id_type():
    forms = [range(200), np.arange(200), np.arange(200.0), map(str, range(200))]
    assert len({tuple(bl.assign(ids, "x")) for ids in forms}) == 1


def test_assign_follows_weights_independently_per_experiment():
    first, second = (bl.assign(range(60_000), name, [3, 2, 1]) for name in ("test1", "test2"))
    assert stats.chisquare(np.bincount(first), [30_000, 20_000, 10_000]).pvalue > 0.01
    assert stats.chi2_contingency(np.histogram2d(first, second, 3)[0]).pvalue > 0.01


@pytest.mark.parametrize(
    "arguments",
    [([None], "x"), ([np.nan], "x"), ([1.5], "x"), ([1], ""), ([1], "x", [1]), ([1], "x", [1, -1])],
)
def test_assign_rejects_invalid_input(arguments):
    with pytest.raises(bl.InputError):
        bl.assign(*arguments)
