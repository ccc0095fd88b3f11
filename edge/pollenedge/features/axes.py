"""The true wavelength, angle or time of each index of the network's inputs."""

from typing import Any

import numpy as np

from pollenedge.features.lifetime import WINDOW
from pollenedge.features.recipe import INPUT_SHAPES, Recipe
from pollenedge.features.scattering import KEPT_ANGLES
from pollenedge.features.spectrum import KEPT_ACQUISITIONS
from pollenedge.frames import layout

Axes = dict[str, dict[str, list[Any]]]
"""For each input, its dimensions in order: a name with the unit, and a value for each index."""


def input_axes(recipe: Recipe) -> Axes:
    wavelengths, bands = layout.WAVELENGTHS_NM, np.array(layout.BANDS_NM)
    if recipe.channel_order == "wire":
        wavelengths, bands = wavelengths[layout.CHANNEL_SWAP], bands[layout.BAND_SWAP]
    delays = np.arange(layout.ACQUISITIONS)[KEPT_ACQUISITIONS] * layout.ACQUISITION_STEP_NS
    steps = INPUT_SHAPES["scattering"][1]
    return {
        "scattering": {
            "angle_deg": layout.ANGLES_DEG[KEPT_ANGLES].round(1).tolist(),
            "steps_from_centre": list(range(-steps // 2, steps // 2)),
        },
        "spectrum": {"delay_ns": delays.tolist(), "wavelength_nm": wavelengths.round(1).tolist()},
        "lifetime": {"band_nm": bands.tolist(), "ns_from_peak": WINDOW.tolist()},
        "lifetime_weights": {"band_nm": bands.tolist()},
        "size": {},
    }
