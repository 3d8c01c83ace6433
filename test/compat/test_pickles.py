"""Under the aliases, Python's own unpickler opens what NIFTy pickled."""

import pickle

import numpy as np
import stored_samples
from processes import INSTALL, output_of
from stored_samples import STORED


def test_stored_fields_on_all_spaces_load_and_pickle_again():
    script = f"""
        import copy, pathlib, pickle, stored_samples, nifty_cl as ift
        residuals, plain = stored_samples.residual_list(ift), stored_samples.plain_list(ift)
        for version in ("nifty8", "nifty9"):
            def load(name):
                return pickle.loads(pathlib.Path({str(STORED)!r}, version, name).read_bytes())
            pairs = [(load("residual.mean.pickle"), residuals.mean)]
            pairs += [(load("residual.1.pickle")[0], residuals.residuals[1])]
            pairs += [(load(f"plain.{{i}}.pickle"), plain.local_item(i)) for i in range(3)]
            for field, wanted in pairs:
                field.unit = "Jy"
                for found in (field, pickle.loads(pickle.dumps(field)), copy.deepcopy(field)):
                    assert found.domain is wanted.domain and found.dtype == wanted.dtype
                    assert (found == wanted).s_all() and found.unit == "Jy"
            print(type(field.val).__name__, field.val.readonly)
    """
    found = output_of(INSTALL, script, cwd=STORED.parent.parent)
    assert found.split() == ["AnyArray", "True"] * 2


def test_other_objects_load_with_any_protocol_but_no_sum_loses_its_signs(tmp_path, incumbent):
    history = incumbent.minimization.iteration_controllers.EnergyHistory()
    history.append((1.0, 2.0))
    lists = stored_samples.residual_list(incumbent), stored_samples.plain_list(incumbent)
    grid = incumbent.RGSpace((4, 6), (0.3, 0.7), harmonic=True)
    objects = *lists, history, grid, incumbent.AnyArray(np.arange(3.0)), incumbent.frozendict(a=1)
    fft = incumbent.FFTOperator(grid)
    pickles = [pickle.dumps(fft - fft), *(pickle.dumps(objects, protocol) for protocol in (0, 5))]
    (tmp_path / "pickles").write_bytes(pickle.dumps(pickles))
    script = f"""
        import pathlib, pickle, stored_samples, nifty_cl as ift
        signed, *others = pickle.loads(pathlib.Path({str(tmp_path / "pickles")!r}).read_bytes())
        for residuals, plain, history, grid, array, mapping in map(pickle.loads, others):
            assert residuals.deep_eq(stored_samples.residual_list(ift))
            assert plain.deep_eq(stored_samples.plain_list(ift))
            assert grid == ift.RGSpace((4, 6), (0.3, 0.7), harmonic=True)
            array += 1
            assert (history.energy_values, array.tolist(), mapping) == ([2], [1, 2, 3], {{"a": 1}})
        try:
            pickle.loads(signed)
        except TypeError as error:
            print(error)
    """
    assert "SumOperator that NIFTy" in output_of(INSTALL, script, cwd=STORED.parent.parent)
