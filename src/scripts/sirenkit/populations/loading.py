"""A model from the user's own Python file. Only an argument names one: no data or run file is ever run."""

import runpy
import traceback
from pathlib import Path

from sirenkit._internal.files import path_exists
from sirenkit.errors import InputError
from sirenkit.populations.base import Model


def split_reference(text: str) -> tuple[str, str] | None:
    """Return the file and the name in ``FILE.py:NAME``, or None if the text names no Python file."""
    path, _, name = (f"{text}:" if text.endswith(".py") else text).rpartition(":")
    return (path, name) if path.endswith(".py") else None


def load_model(path: str, name: str) -> Model:
    """Run a Python file, and return the model that its variable ``name`` holds or its function returns."""
    if not path_exists(path) or Path(path).is_dir():
        raise InputError(f"{path}: there is no such file")
    try:
        namespace = runpy.run_path(path)
        value = namespace.get(name)
        value = value() if callable(value) else value
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        location = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{location}: {type(error).__name__}: {error}") from error
    if not isinstance(value, Model):
        known = ", ".join(f"{path}:{key}" for key, other in namespace.items() if isinstance(other, Model))
        hint = f"choose from {known}" if known else "define one with sirenkit.Population"
        raise InputError(f"{path}: has no model, nor a function that returns one, called {name!r}; {hint}")
    return value
