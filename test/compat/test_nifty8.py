"""What a script gets that imports nifty8, and what the modules beside it keep."""

import h5py
import numpy as np
from processes import INSTALL, output_of, write_modules

import nifty_cl as ift

READER = "def read(field): return field.val\n"


def test_host_values_are_read_only_ndarrays():
    script = """
        import ducc0, numpy as np, nifty8 as ift
        from nifty8.library.correlated_fields import _log_vol
        ramp, line = np.arange(8.0), ift.RGSpace(8)
        field = ift.makeField(line, ramp)
        pair = ift.MultiField.from_dict({"a": field, "b": field.sum()})
        locked = [field.val, *pair.val.values(), ift.Linearization.make_var(field).val.val]
        locked += [ift.makeOp(field)._ldiag, ift.MatrixProductOperator(line, np.diag(ramp))._mat]
        free = [field.val_rw(), *pair.val_rw().values(), _log_vol(ift.PowerSpace(ift.LMSpace(3)))]
        assert {type(array) for array in locked + free} == {np.ndarray}
        assert not any(array.flags.writeable for array in locked)
        for array in free:
            array[...] = 0
        locked[0].shape = 2, 4
        try:
            locked[0].flags.writeable = True
        except ValueError:
            print("locked")
        assert np.array_equal(field.val, ramp) and np.shares_memory(field.val, field.asnumpy())
        assert type(field.val[1]) is np.float64 and pair.val["b"] == 28
        assert np.allclose(ducc0.fft.r2c(field.val), np.fft.rfft(ramp))

        assert np.array_equal(field.val.asnumpy(), ramp) and field.val_rw().device_id == -1
        assert type(field.map(lambda values: values.at(-1)).val) is np.ndarray
        library = {"__name__": "nifty_cl.part", "held": ift, "field": field}
        assert eval("type(field.val) is held.AnyArray is type(field.val)", library)
        ift.config.update("simulated_devices", 1)
        assert type(field.at(0).val) is type(pair.at(0).val_rw()["a"]) is ift.AnyArray
    """
    assert output_of(INSTALL, script) == "locked"


def test_each_module_gets_the_values_of_the_version_that_it_imports(tmp_path):
    write_modules(
        tmp_path,
        helper=READER,
        ours="import nifty_cl as ift\n" + READER,
        ours_by_name="from nifty_cl import full\n" + READER,
        nine="import nifty.cl as ift\n" + READER,
        eight="import nifty_cl.compat, nifty8\n" + READER,
        eight_by_name="from nifty8 import full\n" + READER,
        eight_by_path="from nifty8.field import Field\n" + READER,
    )
    script = """
        import importlib, pickle
        field, unchanged = nifty_cl.full(nifty_cl.RGSpace(2), 1.0), nifty_cl.Field.val
        def show(*names):
            print(*(type(importlib.import_module(name).read(field)).__name__ for name in names))
        show("helper", "ours", "nine")
        assert nifty_cl.Field.val is unchanged
        pickle.loads(b"cnifty8.field\\nField\\n.")
        show("helper")
        show("eight", "eight_by_name", "eight_by_path", "helper")
        show("ours", "ours_by_name", "nine")
        print(type(field.val).__name__)
    """
    found = output_of(INSTALL, script, cwd=tmp_path).split()
    assert found == ["AnyArray"] * 4 + ["ndarray"] * 4 + ["AnyArray"] * 4


def test_importing_by_name_is_enough():
    script = """
        import importlib
        importlib.import_module("nifty8.sugar")
        print(type(nifty_cl.Field.scalar(1.0).val).__name__)
    """
    assert output_of(INSTALL, script) == "ndarray"


def test_a_compiled_run_hands_ndarrays_to_user_code_and_has_both_names(tmp_path):
    script = """
        import numpy as np, nifty8 as ift
        ift.config.update("compile", "strict")
        ift.config.update("compile_min_size", 0)
        line, seen = ift.RGSpace(4), set()

        class Twice(ift.EndomorphicOperator):
            _domain, _capability = ift.makeDomain(line), 3
            def apply(self, x, mode):
                seen.add(type(x.val).__name__)
                return ift.makeField(line, np.array([2 * value for value in x.val.tolist()]))

        class Recorded(Twice):
            recordable = True
            def apply(self, x, mode):
                seen.add(type(x.val).__name__)
                return ift.makeField(line, 2 * x.val)

        sky = Twice() @ Recorded().ducktape("a")
        steps = ift.GradientNormController(iteration_limit=3)
        energy = ift.GaussianEnergy(ift.full(line, 17.0)) @ sky
        ift.optimize_kl(
            energy, 1, 1, ift.NewtonCG(steps), steps, None, [], [], None, {"sky": sky}, "out",
            plot_energy_history=False, plot_minisanity_history=False,
        )
        print(*sorted(seen))
    """
    assert output_of(INSTALL, script, cwd=tmp_path).split() == ["RecordedArray", "ndarray"]
    assert (tmp_path / "out/pickle/last.samples.h5").exists()
    for name in ("last", "latest"):
        mean = ift.ResidualSampleList.load_mean(tmp_path / "out/pickle" / name)
        np.testing.assert_allclose(mean["a"].asnumpy(), 4)
        with h5py.File(tmp_path / f"out/sky/{name}.hdf5") as file:
            np.testing.assert_allclose(file["stats/mean"], 16)
