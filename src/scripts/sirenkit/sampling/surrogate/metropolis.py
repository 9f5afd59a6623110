"""Metropolis-Hastings chains of independent proposals, with a delayed test against a costly potential.

Arrays have shape (chains, 1 + proposals), and start with each chain's current state.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from sirenkit._internal.types import Floats, Indices, Mask


class Chains(NamedTuple):
    """The state after each block of proposals, of shape (chains, blocks).

    Attributes:
        state_index: The proposal that it is.
        correction: Its log weight under the costly potential.
        acceptance: The fraction of the block's proposals that passed the first test.
        log_mean_correction: ln of the mean of that weight, over chains without the second test.
    """

    state_index: Indices
    correction: Floats
    acceptance: Floats
    log_mean_correction: float = 0.0


def _run_blocks(log_weight: Floats, correction: Floats, noise: Floats) -> tuple[Chains, Mask]:
    """Return the chains, and the unknown corrections that they needed, each of which counts as accepted."""
    chain_count, block_count, stride = noise[..., 1:].shape
    chain, state, is_needed = (
        np.arange(chain_count),
        np.zeros(chain_count, int),
        np.zeros(log_weight.shape, bool),
    )
    index, acceptance = np.zeros((chain_count, block_count), int), np.zeros((chain_count, block_count))
    is_needed[:, 0] = True
    for block in range(block_count):
        candidate = state
        for step in range(1, stride + 1):
            proposal = block * stride + step
            is_accepted = log_weight[:, proposal] + noise[:, block, step] > log_weight[chain, candidate]
            candidate = np.where(is_accepted, proposal, candidate)
            acceptance[:, block] += is_accepted / stride
        is_needed[chain, candidate] = True
        is_rejected = correction[chain, candidate] + noise[:, block, 0] < correction[chain, state]
        index[:, block] = state = np.where(is_rejected, state, candidate)
    return Chains(index, np.take_along_axis(correction, index, 1), acceptance), is_needed & np.isnan(
        correction
    )


def run_chains(
    log_weight: Floats,
    correction: Floats,
    correction_fn: Callable[[Mask], Floats],
    block_count: int,
    rng: np.random.Generator,
) -> Chains:
    """Sample in proportion to exp(``log_weight`` + ``correction``), where NaN marks an unknown correction.

    Each block of steps under ``log_weight`` alone proposes one state to the second test. The chains are
    repeated with the same random numbers until ``correction_fn`` has given, in a few batches, all they need.
    """
    stride, correction = (log_weight.shape[1] - 1) // block_count, correction.copy()
    noise = rng.exponential(size=(len(log_weight), block_count, 1 + stride))
    uncorrected = _run_blocks(log_weight, np.zeros_like(correction), noise)[0].state_index
    is_missing = np.zeros(correction.shape, bool)
    np.put_along_axis(is_missing, uncorrected, True, 1)
    is_missing &= np.isnan(correction)
    while True:
        if is_missing.any():
            correction[is_missing] = correction_fn(is_missing)
        chains, is_missing = _run_blocks(log_weight, correction, noise)
        if not is_missing.any():
            log_mean = logsumexp(np.take_along_axis(correction, uncorrected, 1)) - np.log(uncorrected.size)
            return chains._replace(log_mean_correction=float(log_mean))
