"""Copies of the models that labelled kept particles, so that they can still explain them."""

import shutil
from collections.abc import Collection
from pathlib import Path

from pollenedge.model.bundle import Bundle
from pollenedge.model.manifest import MANIFEST_FILE
from pollenedge.versioned import new_folder

_FOLDER = ".kept-models"  # hidden, so that a source which contains it passes it over


def archived_path(state_dir: Path, sha256: str) -> Path:
    return state_dir / _FOLDER / sha256


def archive(state_dir: Path, bundle: Bundle, also_needed: Collection[str]) -> Bundle:
    """Copy `bundle`, and return it as read from there. Remove the copies no longer needed."""
    # Copying at every start mends a copy that a power cut has torn.
    copy = archived_path(state_dir, bundle.sha256)
    if copy.resolve() != bundle.path.resolve():
        shutil.rmtree(copy, ignore_errors=True)
        with new_folder(copy) as draft:
            for name in (MANIFEST_FILE, *bundle.file_names):
                shutil.copyfile(bundle.path / name, draft / name)
    for other in copy.parent.iterdir():
        if other != copy and other.name not in also_needed:
            shutil.rmtree(other, ignore_errors=True)
    return bundle.moved_to(copy)
