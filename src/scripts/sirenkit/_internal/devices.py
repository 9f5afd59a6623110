"""Sharding of a catalogue's events across devices, on one host or several.

Every process runs the same fit from the same seed. Each works only on its own devices' events, and all
receive the same sums, so they stay synchronised.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from sirenkit._internal.parallel import map_in_threads
from sirenkit._internal.validation import check_range
from sirenkit.errors import InputError

_SHARDED, _REPLICATED = PartitionSpec("events"), PartitionSpec()


class Devices(NamedTuple):
    """A one-dimensional mesh of devices, or without a ``mesh`` JAX's default device alone."""

    mesh: Mesh | None = None

    @classmethod
    def discover(cls) -> "Devices":
        """Return all of JAX's devices, those of other processes included."""
        return cls(Mesh(jax.devices(), ("events",))) if jax.device_count() > 1 else cls()

    @property
    def size(self) -> int:
        """The number of devices."""
        return 1 if self.mesh is None else self.mesh.size

    @property
    def local(self) -> dict[int, Any]:
        """This process's devices, by their indices in the mesh."""
        if self.mesh is None:
            return {0: None}
        return {i: device for i, device in enumerate(self.mesh.devices) if device in self.mesh.local_devices}

    def map[In, Out](self, job_fn: Callable[[In], Out], items: Iterable[In]) -> list[Out]:
        """Run jobs that each use every device. Collective operations need one order on all devices."""
        return map_in_threads(job_fn, items) if self.mesh is None else list(map(job_fn, items))

    def all_gather(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return each process's values, of shape (processes, ...)."""
        return values[None] if self.mesh is None else np.asarray(process_allgather(values))

    def require_same(self, name: str, value: object) -> None:
        """Raise ``InputError`` in every process unless ``value`` has the same ``repr`` in all."""
        digests = self.all_gather(np.frombuffer(hashlib.sha256(repr(value).encode()).digest(), np.uint8))
        if len(others := np.flatnonzero((digests != digests[0]).any(axis=1))):
            raise InputError(f"process {others[0]} was given other {name} than process 0")

    def replicate(self, tree: Any) -> Any:
        """Copy arrays that every process has to each device."""
        return jax.tree.map(lambda values: self._transfer(values, _REPLICATED), tree)

    def shard(self, trees: list[Any]) -> Any:
        """Join one tree for each local device, all of the same shapes, along the arrays' first axes."""
        joined = trees[0] if len(trees) == 1 else jax.tree.map(lambda *parts: np.concatenate(parts), *trees)
        return jax.tree.map(lambda values: self._transfer(values, _SHARDED), joined)

    def _transfer(self, values: NDArray[Any], spec: PartitionSpec) -> Array:
        if self.mesh is None:
            return jax.device_put(values)
        return jax.make_array_from_process_local_data(NamedSharding(self.mesh, spec), values)

    def map_shards(self, shard_fn: Callable[[Any, Array], Array], sharded: Any, replicated: Array) -> Array:
        """Apply ``shard_fn`` to each device's shard, and concatenate the results on every device."""
        if self.mesh is None:
            return shard_fn(sharded, replicated)
        map_fn = jax.shard_map(shard_fn, mesh=self.mesh, in_specs=(_SHARDED, _REPLICATED), out_specs=_SHARDED)
        sharding = NamedSharding(self.mesh, _REPLICATED)
        return jax.lax.with_sharding_constraint(map_fn(sharded, replicated), sharding)


ONE_DEVICE = Devices()


def join_processes(coordinator: str, processes: int, process_id: int) -> None:
    """Wait for the other processes of a sharded fit, one on each host, before any other use of JAX.

    Args:
        coordinator: The ``HOST:PORT`` at which process 0 listens. The environment variable
            ``JAX_COORDINATOR_BIND_ADDRESS`` replaces the address that it binds.
        processes: The number of processes.
        process_id: The index of this one, from 0.
    """
    check_range("the number of processes", processes, 1, 4096, integer=True)
    check_range("the process id", process_id, 0, processes - 1, integer=True)
    if not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"the coordinator must be HOST:PORT, not {coordinator!r}")
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or coordinator,
    )
