"""Reading TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from sirenkit._internal.files import check_path, convert_os_errors
from sirenkit.errors import InputError

_MAX_BYTES = 1_000_000


def read_toml(path: str | Path) -> dict[str, Any]:
    """Parse a TOML file, which must be UTF-8, with or without a byte-order mark."""
    check_path(path)
    try:
        with convert_os_errors(path, "read"), Path(path).open(encoding="utf-8-sig") as stream:
            text = stream.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {_MAX_BYTES:,} bytes for a settings file")
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from error
