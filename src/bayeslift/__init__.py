"""Exact Bayesian A/B testing, with verdicts that hold under daily looks."""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads on first use, so that `bayeslift --help`
# imports no numerical library, and `compare` no table engine.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
