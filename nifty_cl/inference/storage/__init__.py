"""Samples on disk: the sample file, atomic writes, and the pickles of older libraries.

A checkpoint is one file, ``BASE.samples.h5``, that holds the samples and a JSON value::

    samples.save(base, overwrite=True, state={"iteration": 3})   # All ranks; one atomic rename.
    samples, state = inference.samples.load_with_state(base, comm, device_id)   # All ranks.

`load_with_state` returns the kind of list that was saved, with this rank's share of the samples.
The state is None for files without one, such as pickles. Only rank 0 touches the disk, and an
error is raised on all ranks. For one process:

- `file_for(base)` is the file's path, and `find(base)` the file that would be loaded, or None.
- `load_state(base)` returns just the state.
- `write_atomically(path, data)` and `atomic_file(path)` commit any other file in the same way.
  They make missing directories, and write through ``os.write``, ``os.ftruncate``, ``os.fsync``
  and ``os.replace`` only, so tests can make each of those fail.
- `remove_unfinished(directory)` deletes the temporary files of killed writers. Call it only when
  nothing else writes there.

Reading raises FileNotFoundError, `DamagedFileError` or `UnsupportedFileError`, each with the
file's name. Values are saved as they are, finite or not. docs/formats.rst describes the bytes.
"""

from .atomic import atomic_file, remove_unfinished, write_atomically
from .errors import DamagedFileError, OverwriteError, UnsupportedFileError
from .results import ROLLING_TAGS, file_for, find, load_state

__all__ = [
    "ROLLING_TAGS",
    "DamagedFileError",
    "OverwriteError",
    "UnsupportedFileError",
    "atomic_file",
    "file_for",
    "find",
    "load_state",
    "remove_unfinished",
    "write_atomically",
]
