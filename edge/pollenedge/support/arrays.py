"""Names for the arrays that every stage passes on. Shapes are noted where they are made."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = dict[str, Array]
"""A network's inputs by name, float32, with one particle per row."""
