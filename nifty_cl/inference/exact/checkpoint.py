"""Chains on disk, in ordinary sample files. docs/formats.rst describes their keys.

Each checkpoint adds a file with the new samples, and then replaces the file with the state. So a
kill at any moment leaves the previous checkpoint whole.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend
from ...domains.domain import UnstructuredDomain
from ...fields.field import Field
from ...fields.multi_field import AnyField, MultiField, arrays_of, from_arrays
from .. import ranks
from ..accelerated.structure import Structure, structure_of
from ..driver import fingerprint
from ..driver.lock import locked
from ..samples.sample_list import SampleList
from ..storage import UnsupportedFileError, find, results
from .chains import Chains, Settings
from .mass import Block, Mass
from .particles import Stride
from .start import Geometry
from .target import Target

VERSION = 1
_SECONDS_BETWEEN, _WORK_PER_SAVING = 60.0, 10

Statistics = Mapping[str, Callable[[MultiField], AnyField]]


def _stored(array: AnyArray | np.ndarray) -> Field:
    own = AnyArray(array).at(-1, check_fail=False)
    return Field.from_raw(UnstructuredDomain(own.shape), own.copy())


def _named(prefix: str, field: MultiField) -> dict[str, Field]:
    return {f"{prefix} {key}": own.at(-1, check_fail=False) for key, own in field.items()}


def _with_shares(frame: MultiField, structure: Structure) -> MultiField:
    """Older checkpoints hold only ``1 − w``."""
    shares = {f"share_fixed {own.key}": 1 - frame[f"share_left {own.key}"] for own in structure}
    return MultiField.from_dict(shares | frame.to_dict())


def _part(stored: MultiField, prefix: str, backend: Backend | int = -1) -> MultiField:
    own = {k[len(prefix) + 1 :]: f for k, f in stored.items() if k.startswith(f"{prefix} ")}
    return MultiField.from_dict(own).at(backend, check_fail=False)


def _of_each_chain(chains: Chains) -> Iterator[MultiField]:
    for k, (index, chain) in enumerate(zip(chains.particles.indices, chains.own)):
        arrays = dict(zip(("z", "gradient"), chains.particles.current[k]))
        arrays["x"] = chains.geometry.target.packing.pack(chain.x)
        if chain.sums:
            arrays["sums"] = np.stack(chain.sums)
        for number, name in enumerate(chains.statistics if chain.moments else ()):
            parts = [own for field in chain.moments[name][1:] for own in arrays_of(field)]
            arrays |= {f"statistic {number} {j}": own.reshape(-1) for j, own in enumerate(parts)}
        own = {name: _stored(array) for name, array in arrays.items()}
        own["report"] = _stored(chains.particles.reports[k])
        yield MultiField.from_dict({f"chain {index} {name}": field for name, field in own.items()})


def _restore_chain(chains: Chains, k: int, stored: MultiField) -> None:
    packing, chain = chains.geometry.target.packing, chains.own[k]
    chains.particles.reports.append(stored["report"].asnumpy())
    own = {key: field.val.at(packing.backend, check_fail=False) for key, field in stored.items()}
    for buffer, name in zip(chains.particles.current[k], ("z", "gradient")):
        buffer[...] = own[name]
    chain.x, chain.sums = packing.unpack(own["x"]), [*own.get("sums", ())]
    if (count := chains.index - chains.settings.n_warmup) > 0:
        for number, (name, function) in enumerate(chains.statistics.items()):
            like = function(chain.x)
            shapes = [array.shape for array in arrays_of(like)]
            parts = [own[f"statistic {number} {j}"].reshape(s) for j, s in enumerate(2 * shapes)]
            halves = parts[: len(shapes)], parts[len(shapes) :]
            mean, spread = (from_arrays(like.domain, half) for half in halves)
            chain.moments[name] = count, mean, spread


class Checkpoints:
    """The files of one run. All ranks call every method, and rank 0 alone touches the disk."""

    def __init__(self, root: Path, comm: Any, until_the_end: ExitStack) -> None:
        self._root, self._comm, self._state = root, comm, root / "chains"
        #: How many samples of each chain were stored after each file of samples.
        self._ends: list[int] = [0]
        self._due = time.monotonic() + _SECONDS_BETWEEN
        with ranks.ensure_all_tasks_succeed(comm):
            if is_master := ranks.is_master(comm):
                root.mkdir(parents=True, exist_ok=True)
                until_the_end.enter_context(locked(root))
        self.exists = ranks.broadcast(is_master and find(self._state) is not None, comm)

    def _samples(self, number: int) -> Path:
        return self._root / f"chains.{number}"

    def is_due(self) -> bool:
        return bool(ranks.broadcast(time.monotonic() >= self._due, self._comm))

    def save(self, chains: Chains) -> None:
        started, comm = time.monotonic(), self._comm
        target, mass, watched, landmarks = chains.geometry
        n_chains, n_warmup, thin, _ = chains.settings
        if (count := max(chains.index - n_warmup, 0) // thin) > self._ends[-1]:
            new = [x for chain in chains.own for x in chain.samples[self._ends[-1] :]]
            new = [x.at(-1, check_fail=False) for x in new]
            SampleList(new, comm, target.anchor.domain).save(self._samples(len(self._ends)), True)
            self._ends.append(count)
        arrays = {"watched": watched, "chosen": mass.block.chosen, "trace": np.array(chains.trace)}
        arrays |= {"spanned": mass.block.spanned, "landmarks": landmarks} | mass.values
        fields = {name: _stored(own) for name, own in arrays.items() if own.size}
        fields |= _named("anchor", target.anchor) | _named("frame", target.frame)
        with ranks.ensure_all_tasks_succeed(comm):
            for own in ranks.on_master(_of_each_chain(chains), ranks.shares(n_chains, comm), comm):
                fields |= {} if own is None else own.to_dict()
            if ranks.is_master(comm):
                state = self._description(chains)
                SampleList([MultiField.from_dict(fields)]).save(self._state, True, state=state)
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN, _WORK_PER_SAVING * (now - started))

    def _description(self, chains: Chains) -> dict[str, Any]:
        target, seed = chains.geometry.target, chains.seed
        return {
            "chains_version": VERSION,
            "settings": chains.settings._asdict() | {"statistics": [*chains.statistics]},
            "data": fingerprint.data_marks(target.likelihood),
            "energy": fingerprint.energy_mark(target.likelihood, target.anchor),
            "outputs": [
                fingerprint.output_marks(own, target.anchor) for own in chains.statistics.values()
            ],
            "seed": [np.asarray(seed.entropy, object).tolist(), [*seed.spawn_key]],
            "stride": [*chains.stride],
            "head": chains.geometry.mass.block.head,
            "ends": self._ends,
            "index": chains.index,
            "n_gradients": chains.n_gradients,
        }

    def _read(self, base: Path) -> tuple[list[MultiField], Any]:
        with ranks.ensure_all_tasks_succeed(self._comm):
            contents = results.load(base) if ranks.is_master(self._comm) else None
        found = contents and ([field for field, _ in contents.items], contents.state)
        return ranks.broadcast(found, self._comm)

    def _check(
        self, state: Any, given: dict[str, Any], likelihood: Operator, at: MultiField
    ) -> None:
        remedy = f"to resume from {str(self._root)!r}"
        for name, value in given.items():
            if value != state["settings"][name]:
                raise ValueError(f"{name} must be {state['settings'][name]} {remedy}, got {value}")
        if not (
            at.domain is likelihood.domain
            and fingerprint.same_data(fingerprint.data_marks(likelihood), state["data"])
            and fingerprint.same_energy(fingerprint.energy_mark(likelihood, at), state["energy"])
        ):
            raise ValueError(
                f"likelihood must have the data and the model of the checkpoint {remedy}, got"
                " others. Choose a new output_directory, and pass the old samples as start"
            )

    def load(
        self, likelihood: Operator, settings: Settings, statistics: Statistics, backend: Backend
    ) -> Chains:
        (stored, *_), state = self._read(self._state)
        if (version := (state or {}).get("chains_version")) != VERSION:
            raise UnsupportedFileError(
                f"{self._root} must hold chains of version {VERSION}, got {version};"
                " upgrade nifty_cl"
            )
        anchor, frame = (_part(stored, name, backend) for name in ("anchor", "frame"))
        self._check(state, settings._asdict() | {"statistics": [*statistics]}, likelihood, anchor)
        for (name, function), marks in zip(statistics.items(), state["outputs"]):
            if not fingerprint.same_data(fingerprint.output_marks(function, anchor), marks):
                raise ValueError(
                    f"statistics[{name!r}] must be that of the checkpoint to resume from"
                    f" {str(self._root)!r}, got a function with another output"
                )
        structure = tuple(s for s in structure_of(likelihood, anchor) if f"mean {s.key}" in frame)
        target = Target(likelihood, structure, anchor, _with_shares(frame, structure))
        arrays = {key: own.asnumpy() for key, own in stored.items() if " " not in key}
        watched, trace = arrays.pop("watched"), arrays.pop("trace", ())
        landmarks = arrays.pop("landmarks", np.zeros((0, 3)))
        entries = arrays.pop("chosen"), arrays.pop("spanned", np.zeros(0, int))
        mass = Mass(target, Block(target.packing.size, *entries, state["head"]), arrays)
        seed = np.random.SeedSequence(state["seed"][0], spawn_key=state["seed"][1])
        geometry = Geometry(target, mass, watched, landmarks)
        chains = Chains(geometry, settings, statistics, seed, self._comm)
        chains.index, chains.n_gradients = state["index"], state["n_gradients"]
        chains.stride, chains.trace, self._ends = Stride(*state["stride"]), [*trace], state["ends"]
        for k, index in enumerate(chains.particles.indices):
            _restore_chain(chains, k, _part(stored, f"chain {index}"))
        for number, count in enumerate(np.diff(self._ends), 1):
            samples = self._read(self._samples(number))[0]
            for chain, index in zip(chains.own, chains.particles.indices):
                own = samples[index * count :][:count]
                chain.samples += [x.at(backend, check_fail=False) for x in own]
        return chains
