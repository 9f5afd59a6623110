"""Fixtures shared by all tests."""

import socket
from collections.abc import Iterator
from pathlib import Path

import jax
import pytest

# These tests compile many programs and run each only a few times.
COMPILATION_BOUND = {"catalog", "cosmology", "likelihood", "plots", "populations", "results", "test_docs.py"}


@pytest.fixture(scope="session")
def gwtc3() -> Path:
    """The directory of reduced GWTC-3 files, which lies beside the checkout and is never committed."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "gwtc3"
    if not directory.is_dir():
        pytest.skip("needs the real GWTC-3 files in ../shared/gwtc3, beside the checkout")
    return directory


@pytest.fixture(scope="module", autouse=True)
def _skip_optimization(request: pytest.FixtureRequest) -> None:
    """Halve the time of compilation where it dominates. Fits and GPUs use fully optimised programs."""
    is_skipped = (
        not COMPILATION_BOUND.isdisjoint(request.path.parts[-2:]) and request.path.name != "test_gpu.py"
    )
    jax.config.update("jax_disable_most_optimizations", is_skipped)


@pytest.fixture(scope="session", autouse=True)
def _no_downloads(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Send every request, a subprocess's too, to a port of our own that accepts none, and spare the store."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("SIRENKIT_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("SIRENKIT_STORE", str(tmp_path_factory.mktemp("store")))
        patch.setenv("no_proxy", "127.0.0.1")
        yield
