"""The sealed truth of a simulation, the hash that commits to it, and unblinding."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sirenkit._internal.files import write_atomically
from sirenkit.errors import InputError

if TYPE_CHECKING:
    from sirenkit.results.run import Run

COMMITMENT = "commitment.json"

_FORMAT_VERSION = 1
_MAX_BYTES = 50_000_000
_REQUIRED_KEYS = {"truth": {"salt", "seed", "scenario"}, "commitment": {"sha256"}}


def compute_digest(truth: dict[str, Any]) -> str:
    """Return the SHA-256 of a truth, its salt included, as compact JSON with sorted keys."""
    return hashlib.sha256(json.dumps(truth, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def write_document(path: Path, kind: str, content: dict[str, Any]) -> dict[str, Any]:
    """Write a ``truth``, which only its owner may read, or a ``commitment``, and return the document."""
    document = {"format": f"sirenkit {kind}", "format_version": _FORMAT_VERSION, **content}
    with write_atomically(path) as temporary:
        if kind == "truth":
            temporary.chmod(0o600)
        temporary.write_text(json.dumps(document, indent=1) + "\n")
    return document


def read_document(path: str | Path, kind: str) -> dict[str, Any]:
    """Read a ``truth`` or a ``commitment``, without verifying its hash."""
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {_MAX_BYTES:,} bytes for a {kind} file")
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a {kind} file, since it is not valid JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != f"sirenkit {kind}":
        raise InputError(f"{path}: is not a {kind} file from sirenkit simulate")
    if (version := document.get("format_version")) != _FORMAT_VERSION:
        raise InputError(f"{path}: has format version {version!r}, not {_FORMAT_VERSION}; upgrade sirenkit")
    if missing := sorted(_REQUIRED_KEYS[kind] - document.keys()):
        raise InputError(f"{path}: is damaged: it lacks {', '.join(missing)}")
    return document


def open_truth(truth: str | Path, commitment: str | Path) -> dict[str, Any]:
    """Return a sealed truth, or raise ``InputError`` unless it matches the committed hash.

    Args:
        truth: The truth file.
        commitment: ``commitment.json``, or the directory that holds it.
    """
    commitment = Path(commitment) / COMMITMENT if Path(commitment).is_dir() else commitment
    document = read_document(truth, "truth")
    if "files" not in document:
        raise InputError(f"{truth}: its simulation is unfinished; run the same sirenkit simulate again")
    if compute_digest(document) != read_document(commitment, "commitment")["sha256"]:
        raise InputError(f"{truth}: does not match the hash in {commitment}; it is edited or the wrong file")
    return document


def compare(run: "Run", parameters: Mapping[str, float]) -> dict[str, dict[str, Any]]:
    """Return the posterior of each free parameter against its true value.

    Args:
        run: A converged run.
        parameters: The true values. A free parameter without one is omitted.

    Returns:
        By parameter: ``truth``, ``median``, ``low`` and ``high`` (68%), ``bias`` (median minus truth),
        ``relative_bias``, and ``share_below_truth`` (the posterior probability below the truth).
    """
    return {
        name: {
            "truth": (value := parameters[name]),
            **{key: row[key] for key in ("median", "low", "high")},
            "bias": row["median"] - value,
            "relative_bias": (row["median"] - value) / abs(value) if value else None,
            "share_below_truth": float((run.posterior[name] < value).mean()),
        }
        for name, row in run.summary().items()
        if name in parameters
    }


def unblind(run: "Run", truth: str | Path, commitment: str | Path) -> dict[str, Any]:
    """Verify a sealed truth and that a run was fitted to its files, and return the run's bias.

    Args:
        run: A converged run.
        truth: The truth file.
        commitment: ``commitment.json``, or the directory that holds it.

    Returns:
        The hash, both models, the catalogue's description, and the result of ``compare`` as ``parameters``.
    """
    document = open_truth(truth, commitment)
    for name, sha256 in document["files"].items():
        if (run.record["inputs"][Path(name).stem] or {}).get("sha256") != sha256:
            raise InputError(f"{run.source}: was not fitted to the {name} of this challenge")
    return {
        "sha256": compute_digest(document),
        "true_model": document["scenario"]["model"],
        "fitted_model": run.record["model"],
        **run.describe_catalog(),
        "parameters": compare(run, document["parameters"]),
    }
