"""Charts as data, which the page draws as SVG and `bayeslift.plots` with Matplotlib."""
