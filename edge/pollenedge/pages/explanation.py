"""An explanation as a page: each input beside its attributions, on true axes."""

from typing import Any

import numpy as np

from pollenedge.explain.explanation import Explanation
from pollenedge.explain.words import INPUT_TITLES, describe_place, percent
from pollenedge.pages import render
from pollenedge.pages.heatmap import Axis, Heatmap, heatmap

_AXES = {  # title, and the distance between ticks
    "delay_ns": ("After the flash (ns)", 1),
    "wavelength_nm": ("Wavelength (nm)", 4),
    "band_nm": ("Band (nm)", 1),
    "ns_from_peak": ("Time from the peak (ns)", 4),
    "ns": ("Time in the record (ns)", 8),
    "angle_deg": ("Angle (°)", 3),
    "steps_from_centre": ("Time from the centre of the passage (steps)", 20),
}


def explanation_page(explanation: Explanation) -> str:
    scalars = [
        (describe_place(name, [i], explanation.axes), explanation.inputs[name][i], attribution)
        for name in ("lifetime_weights", "size")
        for i, attribution in enumerate(explanation.attributions.get(name, []))
    ]
    return render(
        "explanation.html",
        e=explanation,
        maps={name: _maps(explanation, name) for name in ("spectrum", "lifetime", "scattering")},
        scalars=sorted(scalars),
        titles=INPUT_TITLES,
        percent=percent,
    )


def _maps(explanation: Explanation, name: str) -> tuple[Heatmap, Heatmap]:
    """The input and its attributions, sorted out of the order that the network takes."""
    dimensions = explanation.axes[name].items()
    orders = [sorted(range(len(values)), key=values.__getitem__) for _, values in dimensions]
    rows, columns = (_axis(key, sorted(values)) for key, values in dimensions)
    signal, evidence = (
        np.array(arrays[name])[np.ix_(*orders)]
        for arrays in (explanation.inputs, explanation.attributions)
    )
    return heatmap(signal, rows, columns, signed=False), heatmap(
        evidence, rows, columns, signed=True
    )


def _axis(key: str, values: list[Any]) -> Axis:
    title, spacing = _AXES[key]
    labels = ["–".join(f"{end:.0f}" for end in np.atleast_1d(value)) for value in values]
    return Axis(title, labels, range(0, len(values), spacing))
