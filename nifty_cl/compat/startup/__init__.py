"""The folder that carries the aliases into child processes, as an entry of ``PYTHONPATH``."""

import os


def reach_children() -> None:
    """Have each Python process that inherits this one's environment install the aliases."""
    folder = os.path.dirname(os.path.abspath(__file__))
    inherited = os.environ.get("PYTHONPATH")
    others = [path for path in inherited.split(os.pathsep) if path != folder] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, *others])
