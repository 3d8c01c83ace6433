"""What a run or an export cannot write is refused before the work, and nothing is lost."""

import configparser
import errno
import os
import tempfile
from pathlib import Path

import pytest
from run_problems import SIZE, infer, likelihood

import nifty_cl as ift

SKY = ift.Variable(ift.RGSpace(SIZE), "a")
PLOTS = {"plot_energy_history": True, "plot_minisanity_history": True}
FOLDERS = ["sky", "deep", "deep/down", "pickle", "energy_history", "minisanity_history"]
FILES = ["minisanity.txt", "counting_report.txt", "last_finished_iteration", ".lock"]
FILES += ["sky/latest.hdf5", "pickle/latest.samples.h5", "pickle/takeover.json"]
FILES += ["energy_history/energy_change_history_latest.png"]


class Unreached(ift.Minimizer):
    def __call__(self, energy, preconditioner=None):
        pytest.fail("the work has begun")


@pytest.fixture(autouse=True)
def quick_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def contents(root):
    paths = (path for path in root.rglob("*") if path.name != ".lock")
    return {path: path.is_file() and path.read_bytes() for path in paths}


def refused(root, error, message, keys=("sky", "deep/down"), **options):
    before, exports = contents(root), dict.fromkeys(keys, SKY)
    options |= {"output_directory": root, "export_operator_outputs": exports}
    with pytest.raises(error, match=message):
        infer(kl_minimizer=Unreached(), **PLOTS, **options)
    assert contents(root) == before


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize(
    "name, kind",
    [(name, kind) for name in FOLDERS for kind in ("a file", "a dangling link")]
    + [(name, "a folder") for name in FILES],
)
def test_something_else_is_in_the_place(tmp_path, name, kind, resume):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    make = {"a file": path.touch, "a folder": path.mkdir}
    make.get(kind, lambda: path.symlink_to("gone"))()
    refused(tmp_path, OSError, f"{name}.*{kind}", resume=resume)


@pytest.mark.parametrize("name", ["", "sky", "pickle"])
def test_a_folder_is_not_writable(tmp_path, monkeypatch, name):
    infer(iterations=1, output_directory=tmp_path, export_operator_outputs={"sky": SKY})
    create = tempfile.TemporaryFile

    def unless_forbidden(dir):  # Permission bits would not stop a test that runs as root.
        if dir == tmp_path / name:
            raise OSError(errno.EACCES, "Permission denied")
        return create(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", unless_forbidden)
    refused(tmp_path, PermissionError, f"{name}.*Permission denied", resume=True)


@pytest.mark.parametrize(
    "keys, error, message",
    [
        (["a", "a/"], ValueError, "different folders, got 'a' and 'a/'"),
        (["a/b", "./a//b"], ValueError, "different folders"),
        (["real", "link"], ValueError, "different folders"),
        (["a", "a/latest.hdf5"], ValueError, "writes a file"),
        (["a/iteration_2.hdf5/b", "a"], ValueError, "writes a file"),
        (["a\0"], ValueError, "cannot be the name of a file"),
        (["a/" + "b" * 300], OSError, "cannot be written"),
    ],
)
def test_export_names_collide_or_are_no_names(tmp_path, keys, error, message):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    refused(tmp_path, error, message, keys)


def test_names_that_only_look_alike_are_written(tmp_path):
    keys = ["a", "a/b", "a/latest"]
    infer(iterations=1, output_directory=tmp_path, export_operator_outputs=dict.fromkeys(keys, SKY))
    assert all((tmp_path / key / "latest.hdf5").is_file() for key in keys)
    infer(iterations=1, output_directory=tmp_path, export_operator_outputs={"a/": SKY})
    assert (tmp_path / "a/latest.hdf5").is_file()


def test_the_place_for_old_files_counts_only_if_there_are_any(tmp_path):
    options = {"output_directory": tmp_path, "save_strategy": "all", "pairs": 0}
    (tmp_path / "superseded").touch()
    infer(iterations=1, **options)
    infer(iterations=2, resume=True, **options)
    refused(tmp_path, NotADirectoryError, "superseded", save_strategy="all")


def test_old_files_move_aside_from_another_disk(tmp_path, monkeypatch):
    infer(iterations=1, output_directory=tmp_path, export_operator_outputs={"sky": SKY})
    old, replace = (tmp_path / "sky/latest.hdf5").read_bytes(), os.replace

    def within_a_folder(source, target):
        if Path(source).parent != Path(target).parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    monkeypatch.setattr(os, "replace", within_a_folder)
    infer(iterations=1, output_directory=tmp_path)
    assert (tmp_path / "superseded/sky/latest.hdf5").read_bytes() == old
    assert not os.listdir(tmp_path / "sky")


@pytest.mark.parametrize("key", ["sky", "optimization.cfg"])
def test_a_refused_run_leaves_the_earlier_config(tmp_path, key):
    (tmp_path / "sky").touch()
    (tmp_path / "optimization.cfg").write_text("earlier")
    stage = {"total iterations": 1, "n samples": 0, "likelihood energy": "*model"}
    (parser := configparser.ConfigParser()).read_dict({"optimization.0": stage, "model": {}})
    config = ift.OptimizeKLConfig(parser, {"model": likelihood})
    with pytest.raises(NotADirectoryError, match=key):
        config.optimize_kl(output_directory=tmp_path, export_operator_outputs={key: SKY})
    assert (tmp_path / "optimization.cfg").read_text() == "earlier"


@pytest.mark.parametrize("method", ["save_to_hdf5", "save_to_fits"])
@pytest.mark.parametrize("name", ["file/out", "folder"])
def test_an_export_is_refused_before_op_runs(tmp_path, method, name):
    pytest.importorskip("astropy.io.fits")
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    export = getattr(ift.SampleList([ift.full(SKY.target, 0.0)]), method)
    with pytest.raises(OSError, match=f"{name}' cannot be written"):
        export(tmp_path / name, lambda x: pytest.fail("op ran"), samples=True, overwrite=True)
