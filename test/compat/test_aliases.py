"""The aliases change `sys.modules`, so each test runs in a process of its own."""

import importlib
import inspect
import json
import pkgutil

import pytest
from processes import INSTALL, output_of, python

HIDE_INCUMBENT = """
import importlib.machinery as machinery
find = machinery.PathFinder.find_spec
machinery.PathFinder.find_spec = lambda name, *a: None if name == "nifty" else find(name, *a)
"""


@pytest.mark.parametrize("prelude", ["", HIDE_INCUMBENT], ids=["as installed", "no incumbent"])
def test_every_way_of_importing_gives_this_library(prelude):
    script = """
        import importlib.util, logging, pickle, sys
        assert "nifty" not in sys.modules
        nifty_cl.compat.install()
        import nifty.cl as ift, nifty8, nifty.cl.operator_spectrum, nifty.cl.logger
        nifty_cl.compat.install()
        assert sys.modules["nifty.cl"] is ift and importlib.util.find_spec("nifty8")

        from nifty import cl, config
        from nifty.cl.operators.linear_operator import LinearOperator
        from nifty8.operators import energy_operators
        from nifty8.sugar import Field
        from nifty.cl import *
        assert cl is ift and LinearOperator is nifty_cl.LinearOperator
        assert energy_operators.GaussianEnergy is GaussianEnergy is nifty_cl.GaussianEnergy
        assert Field is nifty8.Field is nifty_cl.Field
        assert ift.library.correlated_fields.CorrelatedFieldMaker is nifty_cl.CorrelatedFieldMaker
        assert ift.rg_space.RGSpace is ift.domains.rg_space.RGSpace is nifty_cl.RGSpace
        assert ift.operator_spectrum is nifty_cl.operator_spectrum
        assert isinstance(ift.logger, logging.Logger) and ift.random is nifty_cl.random
        assert not hasattr(ift, "Feild") and not hasattr(nifty_cl, "library")
        assert not importlib.util.find_spec("nifty.cl.feild")
        for root in ("nifty.cl", "nifty8"):
            for path in [path for path in sys.modules if path.startswith(root)]:
                exec(f"from {path} import *", {})
            wanted = {"": "sugar", ".domains": "HPSpace, hp_space", ".minimization": "energy"}
            for path, names in wanted.items():
                exec(f"from {root}{path} import *; {names}", {})
        assert nifty8.minimization.optimize_kl.optimize_kl is nifty8.optimize_kl
        assert nifty8.FinuFFT is nifty_cl.Nufft and not hasattr(ift, "FinuFFT")
        from nifty8.operators.operator import _OpChain
        config.update("hartley_convention", "canonical_hartley")
        assert nifty_cl.config.get("hartley_convention") == "canonical_hartley"
        print(pickle.loads(pickle.dumps(ift.full(ift.RGSpace(3), 2.0))).s_sum())
    """
    assert output_of(prelude, "import nifty_cl.compat", script) == "6.0"


def test_each_public_name_is_at_the_path_that_the_incumbent_has(incumbent):
    paths = [name for name in dir(incumbent) if name[0] != "_"]
    imports = {}
    for found in pkgutil.walk_packages(incumbent.__path__, "nifty.cl."):
        module = importlib.import_module(found.name)
        imports[found.name] = [
            name
            for name, thing in inspect.getmembers(module)
            # `func` is the variable of a loop there.
            if name[0] != "_" and name != "func" and getattr(thing, "__module__", "") == found.name
        ]
    assert sum(map(len, imports.values())) > 200
    script = """
        import importlib, json, sys
        imports = json.load(sys.stdin)
        for root in ("nifty.cl", "nifty8"):
            for path, names in imports.items():
                module = importlib.import_module(path.replace("nifty.cl", root))
                for name in names:
                    if not hasattr(module, name):
                        print(path, name)
    """
    assert output_of(INSTALL, script, input=json.dumps({**imports, "nifty.cl": paths})) == ""


def test_installing_after_the_incumbent_was_imported_is_refused():
    script = "import sys, types; sys.modules['nifty.cl'] = types.ModuleType('nifty.cl')\n"
    assert "must be called before nifty.cl is imported" in python("-c", script + INSTALL).stderr


def test_the_incumbents_jax_half_stays_usable(incumbent):
    pytest.importorskip("jax")
    pytest.importorskip("jaxbind")
    script = (
        "import nifty.re as jft, nifty.cl as ift; print(jft.vdot(2.0, 3.0), ift.Field.__module__)"
    )
    assert output_of(INSTALL, script) == "6.0 nifty_cl.fields.field"


def test_run_gives_a_script_its_arguments_its_folder_and_its_exit_status(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "sibling.py").write_text("from nifty8 import Field")
    (folder / "script.py").write_text(
        "import sys, sibling\nprint(__name__, sibling.Field.__module__, *sys.argv)\nsys.exit(3)\n"
    )
    done = python("-m", "nifty_cl", "run", "project/script.py", "-h", "--n", "4", cwd=tmp_path)
    assert done.stdout.strip() == "__main__ nifty_cl.fields.field project/script.py -h --n 4"
    assert done.returncode == 3


def test_run_names_an_absent_script(tmp_path):
    done = python("-m", "nifty_cl", "run", "absent.py", cwd=tmp_path)
    assert done.returncode == 2 and "there is no file 'absent.py'" in done.stderr


def test_importing_loads_nothing_heavy_and_a_star_keeps_the_builtins():
    script = """
        import sys
        from nifty_cl import *
        import builtins
        assert Field and random.Context and utilities.my_sum
        assert abs is builtins.abs and compile is builtins.compile
        heavy = "scipy matplotlib h5py llvmlite tqdm cupy mpi4py jax qutip xarray nifty".split()
        print(*[name for name in heavy if name in sys.modules])
    """
    assert output_of(script) == ""
