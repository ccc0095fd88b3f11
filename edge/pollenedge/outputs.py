"""Files that commands write for the user."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from pollenedge.errors import FileError

_INSTRUMENT_SUFFIXES = (".zip", ".raw")


@contextmanager
def open_output(path: Path) -> Iterator[TextIO]:
    """Write beside `path` and replace it at the end, so that no half file is ever left."""
    if path.suffix.lower() in _INSTRUMENT_SUFFIXES:
        raise FileError(path, "this output must not be named like an instrument file")
    if not path.parent.is_dir():
        raise FileError(path, "its folder does not exist")
    in_place = path.is_symlink() or (path.exists() and not path.is_file())  # as /dev/stdout is
    draft = path if in_place else path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        if not in_place:
            draft.replace(path)
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)


def check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Refuse to write two outputs to one file, or an output over an input."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise FileError(path, "it is already an input or output of this command")
        taken.add(path.resolve())


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def write_durably(path: Path, content: bytes) -> None:
    """Replace `path` so that even a power cut leaves either the old content or the new."""
    draft = path.with_name(f".{path.name}.part")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
