import json

import numpy as np
import pytest

import made
from pollenedge.cli import main
from pollenedge.errors import FileError
from pollenedge.features.recipe import Recipe
from pollenedge.model.bundle import load_bundle
from pollenedge.pipeline import Pipeline
from pollenedge.settings import Rules
from pollenedge.simulator.instrument import Simulator
from pollenedge.simulator.kinds import KINDS
from pollenedge_training.dataset import hold_out, read_labelled


def run(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def test_simulate_train_and_export_give_a_simulated_model_that_has_learned(tmp_path):
    run("simulate", tmp_path / "data", "--labelled", "--per-class", 100)
    run("train", tmp_path / "data", "--out", tmp_path / "run", "--small", "--epochs", 8)
    run("export", tmp_path / "run", "--out", tmp_path / "bundle")
    bundle = load_bundle(tmp_path / "bundle")
    assert bundle.simulated
    assert bundle.class_names == sorted(KINDS)
    assert [c.name for c in bundle.manifest.classes if not c.pollen] == ["Background"]
    fresh = made.batch(Simulator(seed=9).calibration(made.NOON, KINDS["Ulmus"], 100))
    labels = Pipeline(bundle, Rules()).classify(fresh).probabilities.argmax(axis=1)
    assert np.mean(labels == bundle.class_names.index("Ulmus")) > 0.5


@pytest.fixture
def two_classes(tmp_path):
    frames = made.minute_frames(count=20, serial=made.REAL_SERIAL)
    for i in range(3):
        made.minute_file(tmp_path / "data" / "12-Betula pendula", i, made.NOON + 60 * i, frames)
    (tmp_path / "data" / "Alnus.json").write_text(json.dumps(made.json_particles(frames)))
    return tmp_path / "data"


def test_a_run_on_real_serials_is_not_simulated_and_its_seed_fixes_it(two_classes, tmp_path):
    for name in ("a", "b"):
        run("train", two_classes, "--out", tmp_path / name, "--epochs", 1)
        run("export", tmp_path / name, "--out", tmp_path / f"{name}.bundle", "--name", "same")
    first, second = load_bundle(tmp_path / "a.bundle"), load_bundle(tmp_path / "b.bundle")
    assert (first.simulated, first.class_names) == (False, ["Alnus", "Betula pendula"])
    assert first.sha256 == second.sha256


def test_validation_takes_whole_files_where_a_class_has_several(two_classes):
    data = read_labelled(two_classes, Recipe(), print)
    held, betula = hold_out(data, 0.3, np.random.default_rng(0)), data.labels == 1
    assert not set(data.files[held & betula]) & set(data.files[~held & betula])
    assert (held[betula].sum(), held[~betula].sum()) == (4, 1)


def test_a_class_that_the_filter_empties_is_named_with_the_reason(two_classes):
    made.minute_file(two_classes / "Salix", 1, made.NOON, [made.frame(strong=False)])
    with pytest.raises(FileError, match=r"class Salix .*1 weak_fluorescence"):
        read_labelled(two_classes, Recipe(), print)
