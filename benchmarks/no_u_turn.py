"""Multinomial NUTS (Betancourt, arXiv:1701.02434) in the coordinates that our chains have tuned."""

from typing import NamedTuple

import numpy as np

import nifty_cl as ift
from nifty_cl.inference.exact.trajectories import ENERGY, Batch

TUNING, ACCEPTANCE, MOST_DOUBLINGS = 60, 0.8, 10


class State(NamedTuple):
    z: np.ndarray
    momentum: np.ndarray
    gradient: np.ndarray
    energy: float
    x: np.ndarray


class Tree(NamedTuple):
    first: State
    last: State
    chosen: State
    log_weight: float
    momenta: np.ndarray


class Sampler:
    def __init__(self, chains):
        self.batch = Batch(*chains.geometry[:2], chains.formulas, 1)
        self.rng, self.step, self.gradients = np.random.default_rng(0), 0.2, 0

    def at(self, z, momentum):
        (report,), end = self.batch.evaluate([ift.AnyArray(z)]), self.batch.proposed[0]
        self.gradients += 1
        return State(z, momentum, end.gradient.val.copy(), report[ENERGY], end.x.val.copy())

    def leaf(self, state, step):
        momentum = state.momentum - step / 2 * state.gradient
        new = self.at(state.z + step * momentum, momentum)
        new = new._replace(momentum=momentum - step / 2 * new.gradient)
        gain = np.nan_to_num(self.start - new.energy - new.momentum @ new.momentum / 2, nan=-1e9)
        self.chances.append(np.exp(min(gain, 0)))
        return Tree(new, new, new, gain, new.momentum) if gain > -1000 else None

    def joined(self, old, new, log_chance):
        """The joined tree, and whether it has turned back."""
        chosen = new.chosen if np.log(self.rng.random()) < log_chance else old.chosen
        weight, momenta = np.logaddexp(old.log_weight, new.log_weight), old.momenta + new.momenta
        has_turned = min(momenta @ old.first.momentum, momenta @ new.last.momentum) < 0
        return Tree(old.first, new.last, chosen, weight, momenta), has_turned

    def grown(self, state, step, depth):
        if depth == 0:
            return self.leaf(state, step)
        old = self.grown(state, step, depth - 1)
        if (new := old and self.grown(old.last, step, depth - 1)) is None:
            return None
        share = new.log_weight - np.logaddexp(old.log_weight, new.log_weight)
        tree, has_turned = self.joined(old, new, share)
        return None if has_turned else tree

    def transition(self, state):
        state = state._replace(momentum=self.rng.standard_normal(state.z.size))
        self.start, self.chances = state.energy + state.momentum @ state.momentum / 2, []
        tree, step = Tree(state, state, state, 0.0, state.momentum), self.step
        for depth in range(MOST_DOUBLINGS):
            if self.rng.random() < 0.5:
                tree, step = tree._replace(first=tree.last, last=tree.first), -step
            if (new := self.grown(tree.last, step, depth)) is None:
                break
            tree, has_turned = self.joined(tree, new, new.log_weight - tree.log_weight)
            if has_turned:
                break
        return tree.chosen


def continued(chains, draws):
    """That many more samples of each chain, and the gradients that they took."""
    sampler, packing = Sampler(chains), chains.geometry.target.packing
    states = [sampler.at(z.val.copy(), None) for z, _ in chains.particles.current]
    for k in range(TUNING * len(states)):
        states[k % len(states)] = sampler.transition(states[k % len(states)])
        sampler.step *= np.exp(4 / (k + 8) * (np.mean(sampler.chances) - ACCEPTANCE))
    sampler.gradients, samples = 0, []
    for state in states:
        for _ in range(draws):
            state = sampler.transition(state)
            samples.append(packing.unpack(ift.AnyArray(state.x)))
    return samples, sampler.gradients
