"""A few combinations B f of a model's vectors, as a matrix G on its latent variables.

The process is f = A x, where A depends on the kernels' parameters. Whitening needs G G^T at every step, and
to form that from B A would cost many likelihoods. So G is *defined* as the interpolation of B A between
fixed lengths, where those products are tabulated. Any other scalar only scales a block of it.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.parallel import jit_single_threaded
from sirenkit._internal.types import Floats, Params
from sirenkit.populations import Model
from sirenkit.populations.binned.kernels import to_length, to_length_index

_NODE_COUNT = 128  # of each length, which span a factor of 11 each way. Beyond them G is constant.


def linearize_process(model: Model, scalars: Params) -> Callable[[Array], Array]:
    """Return A, as a linear function from all the latent variables to the model's concatenated vectors."""
    ends = np.cumsum(list(model.latent_sizes.values()))

    def compute_vectors(latents: Array) -> Array:
        params = model.derive(
            {**scalars, **dict(zip(model.latent_sizes, jnp.split(latents, ends[:-1]), strict=True))}
        )
        return jnp.concatenate([params[name] for name in model.vector_sizes])

    return jax.linearize(compute_vectors, jnp.zeros(ends[-1]))[1]


@lru_cache(maxsize=4)
def _compile_pull_back(model: Model) -> Callable[[Params, Any], Array]:
    def pull_back(scalars: Params, loadings: Array) -> Array:
        latents = jnp.zeros(sum(model.latent_sizes.values()))
        return jax.vmap(jax.linear_transpose(linearize_process(model, scalars), latents))(loadings)[0]

    return jit_single_threaded(pull_back)


def pull_back_loadings(model: Model, scalars: Params, loadings: Any) -> Floats:
    """Return B A, of shape (combinations, latent variables), for B of shape (combinations, elements of f)."""
    return np.asarray(_compile_pull_back(model)(scalars, loadings))


def _get_first_index(reference_length: Array) -> Array:
    """The nodes coincide with the kernel's own, or the two interpolations would alias."""
    return jnp.round(to_length_index(reference_length)) - _NODE_COUNT // 2


class Projection(NamedTuple):
    """B, the scalars about which G is tabulated, and the table.

    ``products`` has an array of shape (2 nodes - 1, combinations, combinations) for each latent block.
    It holds G G^T at each node and, between two nodes, G G'^T plus its transpose.
    """

    loadings: Any
    reference: Any
    products: Any

    @classmethod
    def tabulate(cls, model: Model, loadings: Floats, reference: Params) -> "Projection":
        """Tabulate G about the lengths in ``reference``."""
        sizes, names, _ = zip(*model.get_latent_blocks(reference), strict=True)
        nodes = {
            k: np.asarray(to_length(_get_first_index(reference[k]) + np.arange(_NODE_COUNT))) for k in names
        }
        products = np.empty((len(sizes), 2 * _NODE_COUNT - 1, len(loadings), len(loadings)))
        previous: list[Floats] = []
        for node in range(_NODE_COUNT):
            scalars = {**reference, **{name: lengths[node] for name, lengths in nodes.items()}}
            blocks = np.hsplit(pull_back_loadings(model, scalars, loadings), np.cumsum(sizes)[:-1])
            products[:, 2 * node] = [block @ block.T for block in blocks]
            if previous:
                mixed = np.array([block @ other.T for block, other in zip(blocks, previous, strict=True)])
                products[:, 2 * node - 1] = mixed + mixed.swapaxes(1, 2)
            previous = blocks
        return cls(loadings, dict(reference), tuple(products))

    def evaluate(self, model: Model, params: Params) -> tuple[Callable[[Array], Array], Array]:
        """Return G, as a linear function, and G G^T."""
        neighbors, weights, gram = (dict(self.reference), dict(self.reference)), [], jnp.zeros(())
        blocks = zip(*map(model.get_latent_blocks, (params, self.reference)), self.products, strict=True)
        for (size, name, scale), reference_block, products in blocks:
            first = _get_first_index(self.reference[name])
            index = jnp.clip(to_length_index(params[name]) - first, 0, _NODE_COUNT - 1)
            node = jnp.minimum(index.astype(jnp.int32), _NODE_COUNT - 2)
            low, high = scale / reference_block.scale * jnp.array([node + 1 - index, index - node])
            for step, scalars in enumerate(neighbors):
                scalars[name] = to_length(first + node + step)
            weights.append(jnp.array([low, high])[:, None].repeat(size, axis=1))
            below, mixed, above = jax.lax.dynamic_slice_in_dim(products, 2 * node, 3)
            gram += low**2 * below + low * high * mixed + high**2 * above
        processes = [linearize_process(model, scalars) for scalars in neighbors]

        def project(latents: Array) -> Array:
            pairs = zip(processes, jnp.concatenate(weights, axis=1), strict=True)
            return self.loadings @ sum(process_fn(weight * latents) for process_fn, weight in pairs)

        return project, gram
