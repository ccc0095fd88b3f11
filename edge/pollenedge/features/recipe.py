"""The preprocessing recipe. It travels in the bundle, so a model is fed what it learned from."""

from typing import Annotated, Literal

import msgspec

INPUT_SHAPES: dict[str, tuple[int, ...]] = {
    "scattering": (20, 120),
    "spectrum": (4, 32),
    "lifetime": (4, 24),
    "lifetime_weights": (4,),
    "size": (1,),
}


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are the recipe of models trained here."""

    channel_order: Literal["wavelength", "wire"] = "wavelength"
    strength_threshold: int = 2500
    """The largest spectrum value must exceed this."""
    too_many_rows: Annotated[int, msgspec.Meta(gt=0)] = 450
    repair_clipped_lifetime: bool = False
    shape_from_flash_up_to: int | None = None
    """Judge the spectrum's shape on acquisition 0 while acquisition 1 does not exceed this."""


PUBLISHED_RECIPE = Recipe(
    channel_order="wire", repair_clipped_lifetime=True, shape_from_flash_up_to=20_000
)
