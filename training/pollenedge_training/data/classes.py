"""Class names, and which of them are pollen."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from pollenedge.errors import PollenedgeError, nearest_hint
from pollenedge.model.manifest import ModelClass

_NUMBER_IN_FRONT = re.compile(r"^\d+\s*[-_.,;):\s]\s*(?=\D)")
_NOT_POLLEN = re.compile(
    r"\b(starch|spores?|fung(i|us|al)|background|dust|debris|soot|droplets?|no[nt]?.?pollen)\b",
    re.IGNORECASE,
)


def class_name(written: str) -> str:
    """`12-Betula pendula` names the class `Betula pendula`."""
    return _NUMBER_IN_FRONT.sub("", " ".join(normalize("NFC", written).split()))


def mark_pollen(names: Sequence[str], not_pollen: Sequence[str] = ()) -> list[ModelClass]:
    """Starch, spores, background and the like are known by name; `not_pollen` adds others."""
    for name in not_pollen:
        if name not in names:
            raise PollenedgeError(f"--not-pollen: no class {name!r}; {nearest_hint(name, names)}")
    return [
        ModelClass(name, not (name in not_pollen or _NOT_POLLEN.search(name.replace("_", " "))))
        for name in names
    ]
