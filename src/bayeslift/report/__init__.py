"""One `ReportDocument` for each result, its renderers, and the JSON and CSV outputs.

Names load on first use, so that a terminal summary imports neither Jinja, Polars nor Matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
