"""The ``sirenkit`` command. Each subcommand is a module here, imported only when it is chosen."""

import argparse
import codecs
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from sirenkit import __version__
from sirenkit.errors import SirenkitError

__all__ = ["main"]

COMMANDS = {
    "fetch": "download an LVK catalogue and reduce it",
    "convert": "convert posterior samples or injections to the layout that fit reads",
    "select": "cut events and injections by one rule",
    "fit": "fit a population model and H0 to a catalogue",
    "summary": "print the results of a run",
    "evidence": "print the evidence of a run's model",
    "compare": "rank runs of one catalogue, and average H0 over their models",
    "influence": "print how each event changes H0",
    "sources": "print each event's redshift and source masses under the fitted population",
    "reweight": "change the priors of a run without fitting again",
    "forecast": "predict another network's detections, and its precision on H0",
    "loglike": "print the exact log likelihood at given parameters",
    "check-evolution": "test a catalogue for a mass spectrum that changes with redshift",
    "simulate": "simulate a catalogue, and seal its truth",
    "unblind": "verify a sealed truth, and report the bias of a run",
    "ensemble": "fit many simulated catalogues, for the bias and coverage of H0",
    "plot": "draw the results and diagnostics of one or more runs",
    "export": "write a run in the LVK's popsummary format",
    "choices": "list the built-in models, scenarios, catalogues and priors of samples",
}


def _encode_unencodable(error: Any) -> tuple[str | bytes, int]:
    """Restore the undecodable bytes of a file name, and escape other characters that the locale lacks."""
    try:
        return codecs.lookup_error("surrogateescape")(error)
    except UnicodeError:
        return codecs.lookup_error("backslashreplace")(error)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status.

    Args:
        argv: The arguments after the name of the program. By default they are those of this process.
    """
    codecs.register_error("sirenkit", _encode_unencodable)  # so that any locale can print any text
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="sirenkit")
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser("sirenkit", description="H0 from the masses of merging black holes.")
    parser.add_argument("--version", action="version", version=f"sirenkit {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    try:
        for name, text in COMMANDS.items():
            command = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
            if name in argv[:1]:
                module = import_module(f"{__name__}.{name.replace('-', '_')}")
                module.add_arguments(command)
                command.set_defaults(run_fn=module.run)
        args = parser.parse_args(argv)
        args.run_fn(args)
        sys.stdout.flush()
    except SirenkitError as error:
        print(f"sirenkit: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the reader, such as head, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("sirenkit: interrupted", file=sys.stderr)
        return 130
    return 0
