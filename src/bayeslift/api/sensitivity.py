"""`compare_priors`: whether the decision depends on the prior."""

from collections.abc import Mapping

from bayeslift.priors import Prior
from bayeslift.results import PriorComparison, Result


def compare_priors(result: Result, priors: Mapping[str, Prior | None]) -> PriorComparison:
    """Evaluate the data of one result under several priors.

    Args:
        result: What `compare` returned, or one metric of an `Analysis`; not a batch.
        priors: Each prior by the name to show for it. None stands for the default prior.

    Returns:
        A `Result` by name. `agree` says whether all of them reach the same decision.

    Raises:
        InputError: If `result` is a batch, or a prior does not suit its metric.

    Example:
        >>> import bayeslift as bl
        >>> result = bl.compare({"A": bl.BinomialData(9000, 450), "B": bl.BinomialData(9000, 640)})
        >>> priors = {"default": None, "sceptical": bl.LiftPrior.within("5%")}
        >>> bl.compare_priors(result, priors).agree
        True
    """
    return PriorComparison.from_priors(result, priors)
