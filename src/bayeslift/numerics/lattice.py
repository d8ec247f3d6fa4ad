"""The sum of two smooth variables of similar width, by the fast Fourier transform.

Both densities are sampled on a lattice with one step. Their convolution is smoother than either, so
its lattice values determine it everywhere, and a phase shift evaluates it at the Gauss nodes.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from bayeslift.arrays import Floats
from bayeslift.numerics.density import Density
from bayeslift.numerics.panels import GAUSS, Panels

_STEPS_PER_PANEL = 6
LATTICE_SIZES = _STEPS_PER_PANEL * np.array([9, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256])


def sample_sum(first: Density, second: Density, size: int) -> tuple[Panels, Floats]:
    """Return uniform panels over `first` + `second`, and unnormalised Gauss samples of its density.

    Args:
        size: The number of lattice points, one of `LATTICE_SIZES`.
    """
    rows, panel_count = np.arange(len(first.center)), size // _STEPS_PER_PANEL
    low = first.edges[:, 0] + second.edges[:, 0]
    span = first.edges[:, -1] + second.edges[:, -1] - low
    offsets = np.arange(size)[:, None] * (span / size)
    spectra = np.fft.rfft(
        [term.pdf(rows, term.edges[:, 0] + offsets).T for term in (first, second)]
    )
    spectrum = spectra[0] * spectra[1] / (spectra[0, :, :1] * spectra[1, :, :1])
    samples = np.fft.irfft(spectrum * _compute_phase_shifts(size))[..., ::_STEPS_PER_PANEL]
    edges = low[:, None] + span[:, None] * (np.arange(panel_count + 1) / panel_count)
    panels = Panels(rows.repeat(panel_count), edges[:, :-1].ravel(), edges[:, 1:].ravel())
    return panels, samples.reshape(len(samples), -1)


@cache
def _compute_phase_shifts(size: int) -> NDArray[np.complexfloating]:
    """Return the shift from a panel's left edge to each node, shape (nodes, 1, frequencies)."""
    steps = (GAUSS.points[:, None] + 1) * _STEPS_PER_PANEL / 2
    return np.exp(2j * np.pi * steps * np.fft.rfftfreq(size))
