"""``sirenkit loglike``."""

import argparse
import json
from pathlib import Path
from typing import Any

import sirenkit
from sirenkit.cli.options import add_catalog_options, add_model_options, load_config, read_catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    add_catalog_options(parser)
    add_model_options(parser)
    parser.add_argument("--params", required=True, metavar="JSON", help='{"H0": 70, ...}, or a JSON file')
    parser.add_argument("--json", action="store_true", help="no effect: the output is always JSON")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a JSON object, or raise ``InputError`` for a repeated key, which ``json`` would accept."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise sirenkit.InputError(f"the parameter {key} is given twice, as {result[key]!r} and {value!r}")
        result[key] = value
    return result


def run(args: argparse.Namespace) -> None:
    """Print ln L."""
    is_inline = args.params.lstrip().startswith(("{", "["))
    context = "--params" if is_inline else f"--params {args.params}"
    try:
        text = args.params if is_inline else Path(args.params).read_bytes()
        params = json.loads(text, object_pairs_hook=_build_object)
    except sirenkit.InputError as error:
        raise sirenkit.InputError(f"{context}: {error}") from error
    except OSError as error:
        raise sirenkit.InputError(f"{context}: is not JSON or a readable file: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise sirenkit.InputError(f"{context}: is not valid JSON: {error}") from error
    model = load_config(args).model
    value = sirenkit.log_likelihood(*read_catalog(args), model, params)
    # JSON has no infinity, but readers take this number for it.
    print(json.dumps({"log_likelihood": value}).replace("-Infinity", "-1e999"))
