"""The manual's examples run, and its reference has something to say about each name."""

import contextlib
import inspect
import re
import sys
import textwrap
import types
from pathlib import Path

import matplotlib
import pytest

import nifty_cl as ift
import nifty_cl.compat
import nifty_cl.quantum

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)\.\. code(?:-block)?:: python\n(?:\1 +:.*\n)*((?:\1 +.*\n|\n)+)", re.M)
PAGES = [
    page
    for page in (ROOT / "README.rst", *sorted((ROOT / "docs").glob("*.rst")))
    if BLOCK.search(page.read_text("utf-8"))
]
OPTIONAL = {"arviz", "astropy", "jax", "mpi4py", "qutip", "xarray"}


def examples(page):
    """Each block, padded so that a traceback shows its line in the page."""
    text = page.read_text("utf-8") + "\n"
    for block in BLOCK.finditer(text):
        yield "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])


@contextlib.contextmanager
def undoing_global_changes():
    settings, threads = dict(ift.config._values), ift.base.threads._chosen
    level, functions = ift.logger.level, dict(ift.pointwise.ptw_dict)
    try:
        yield
    finally:
        ift.config._values.update(settings)
        ift.base.threads._chosen = threads
        ift.logger.setLevel(level)
        ift.pointwise.ptw_dict.clear()
        ift.pointwise.ptw_dict.update(functions)


def absent_extra(error):
    """The optional package whose absence caused `error`, if that was the cause."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and error.name.split(".")[0] in OPTIONAL:
            return error.name
        error = error.__cause__ or error.__context__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    # A real module, so that the classes of a page can be pickled.
    script = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", script)
    with undoing_global_changes():
        ift.config.update("simulated_devices", 2)
        for source in examples(page):
            try:
                exec(compile(source, str(page), "exec"), vars(script))
            except ImportError as error:
                if extra := absent_extra(error):
                    pytest.skip(f"the rest of the page needs {extra}")
                raise


def test_no_block_escapes_the_pattern():
    for page in (ROOT / "README.rst", *(ROOT / "docs").glob("*.rst")):
        assert len(list(examples(page))) == page.read_text("utf-8").count(":: python"), page


def public_things():
    modules = ift, ift.config, ift.random, ift.extra, ift.utilities, ift.compat, ift.quantum
    for module in modules:
        for name in {*module.__all__, *(("abs", "compile") if module is ift else ())}:
            yield name, getattr(module, name)


def test_every_public_name_and_member_has_a_docstring():
    bare = set()
    for name, thing in public_things():
        if not thing.__doc__:
            bare.add(name)
        for cls in thing.__mro__ if inspect.isclass(thing) else ():
            for member, value in vars(cls).items() if cls.__module__.startswith("nifty_cl") else ():
                described = inspect.isroutine(value) or isinstance(value, property)
                inherited = (getattr(base, member, None) for base in thing.__mro__)
                if member[0] != "_" and described and not any(m and m.__doc__ for m in inherited):
                    bare.add(f"{cls.__name__}.{member}")
    assert not bare, " ".join(sorted(bare))
