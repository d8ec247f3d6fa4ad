"""Metric kinds, and the fit of one metric's aggregates.

Names load on first use, so that the registry can be read without NumPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
