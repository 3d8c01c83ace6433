"""``python -m nifty_cl run`` reaches the processes that a script starts."""

import os

from processes import python, write_modules


def test_workers_and_their_children_use_this_library(tmp_path):
    write_modules(
        tmp_path,
        worker="""
            import subprocess, sys
            print("numpy" in sys.modules, flush=True)
            import nifty8 as ift
            print(type(ift.full(ift.RGSpace(1), 1.0).val).__name__, flush=True)
            code = "from nifty.cl.field import Field; print(Field.__module__)"
            subprocess.run([sys.executable, "-c", code], cwd="..")
        """,
        script="""
            import multiprocessing, subprocess, sys

            def work():
                import nifty.cl as ift
                return ift.full(ift.RGSpace(2), 3.0)

            if __name__ == "__main__":
                subprocess.run([sys.executable, "worker.py"])
                for method in ("spawn", multiprocessing.get_all_start_methods()[-1]):
                    with multiprocessing.get_context(method).Pool(1) as pool:
                        print(type(pool.apply(work)).__module__)
        """,
    )
    done = python("-m", "nifty_cl", "run", "script.py", cwd=tmp_path)
    assert done.stdout.split() == ["False", "ndarray", *["nifty_cl.fields.field"] * 3]
    assert done.stderr == ""


def test_a_users_sitecustomize_still_runs_once_in_each_process(tmp_path):
    write_modules(
        tmp_path,
        sitecustomize="print('customised', flush=True); mark = 'mine'",
        script="""
            import subprocess, sys
            subprocess.run([sys.executable, "-c", "import sitecustomize as s; print(s.mark)"])
        """,
    )
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = python(
        "-m", "nifty_cl", "run", "script.py", cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}
    )
    assert done.stdout.split() == ["customised", "customised", "mine"]
