"""The ranking of the variants that can be chosen, and the split of traffic that follows from it."""

import numpy as np

from bayeslift.arrays import Bools, Floats
from bayeslift.posterior import Joint, RankingStatistics

_EXPLORATION_FRACTION = 0.1  # of traffic, split evenly so that no variant stops being measured


def rank_allowed_variants(joint: Joint, is_allowed: Bools) -> RankingStatistics:
    """Return the ranking of one experiment's allowed variants, with NaN for the others.

    A blocked variant is no alternative, so it must not count as the best that a choice forgoes.
    At least two variants must be allowed.
    """
    if is_allowed.all():
        return joint.ranking
    statistics = np.full((len(RankingStatistics._fields), len(is_allowed)), np.nan)
    allowed = tuple(np.flatnonzero(is_allowed).tolist())
    statistics[:, is_allowed] = joint.select_variants(allowed).ranking
    return RankingStatistics(*statistics)


def compute_thompson_shares(joint: Joint, is_allowed: Bools, is_reliable: Bools) -> Floats:
    """Return shares that follow each allowed variant's chance to be best, as (*batch, variants).

    Where `is_reliable`, of shape `batch`, is false, those chances do not describe the next day, and
    the shares are equal.
    """
    is_ranked_anew = is_allowed.ndim == 1 and is_allowed.sum() > 1
    ranking = rank_allowed_variants(joint, is_allowed) if is_ranked_anew else joint.ranking
    weights = np.where(is_allowed, ranking.prob_best + 1e-12, 0)
    even_fraction = np.where(is_reliable, _EXPLORATION_FRACTION, 1)[..., None]
    shares: Floats = (1 - even_fraction) * weights / weights.sum(-1, keepdims=True)
    shares += even_fraction * is_allowed / is_allowed.sum(-1, keepdims=True)
    return shares
