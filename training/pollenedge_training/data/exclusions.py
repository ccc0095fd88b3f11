"""Lists of particles to leave out, as `audit` writes them."""

import re
from pathlib import Path

from pollenedge.support.errors import FileError, check_size

_MARK = re.compile(rb"particle-([0-9a-f]{16})", re.IGNORECASE)
_MAX_BYTES = 64 * 2**20


def particle_mark(fingerprint: int) -> str:
    """With a word in front, so that no spreadsheet takes it for a number."""
    return f"particle-{fingerprint:016x}"


def read_exclusions(path: Path) -> set[int]:
    """Every particle named in the file, however its rows and columns have been rearranged."""
    check_size(path, path.stat().st_size, _MAX_BYTES)
    content = path.read_bytes()
    fingerprints = {int(digits, 16) for digits in _MARK.findall(content)}
    if not fingerprints and b"label_probability" not in content:
        raise FileError(
            path, "it names no particle; expected the suspects.csv of `audit`, in UTF-8"
        )
    return fingerprints
