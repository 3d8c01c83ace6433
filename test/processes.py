"""Runs Python in a process of its own, for tests that change `sys.modules`."""

import subprocess
import sys
import textwrap

INSTALL = "import nifty_cl.compat; nifty_cl.compat.install()\n"


def python(*arguments, **options):
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def output_of(*parts, **options):
    done = python("-c", "\n".join(map(textwrap.dedent, parts)), **options)
    assert done.returncode == 0, done.stderr.splitlines()[-1]
    return done.stdout.strip()


def write_modules(folder, **sources):
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source))
