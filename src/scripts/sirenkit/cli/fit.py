"""``sirenkit fit``."""

import argparse
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import sirenkit
from sirenkit._internal.files import reserve_output
from sirenkit.cli import options
from sirenkit.cli.summary import format_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_catalog_options(parser)
    options.add_selection_option(parser)
    options.add_model_options(parser)
    parser.add_argument("--out", required=True, metavar="RUN.nc", help="the run file to write")
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
    parser.add_argument(
        "--checkpoint",
        type=Path,
        metavar="DIR",
        help="keep the chains here, to extend them later (default: RUN.nc.checkpoint, until the fit ends)",
    )
    options.add_flags(parser, "overwrite", "quiet")
    parser.add_argument("--shard", action="store_true", help="shard the events across all of JAX's devices")
    hosts = parser.add_argument_group("to shard over hosts, run the same command on each, with all of")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    hosts.add_argument("--processes", type=int, metavar="N", help="the number of hosts")
    hosts.add_argument("--process-id", type=int, metavar="I", help="from 0, which writes the run, to N - 1")


def run(args: argparse.Namespace) -> None:
    """Fit, save and summarise. A run that fails validation is saved for diagnosis, and is an error."""
    from sirenkit._internal.checkpoint import Checkpoint  # here, since --help must not import JAX

    cluster = (args.coordinator, args.processes, args.process_id)
    if joined := any(value is not None for value in cluster):
        if None in cluster:
            raise sirenkit.InputError("--coordinator, --processes and --process-id go together")
        sirenkit.join_processes(*cluster)
    config = options.load_config(args)
    is_writer, inputs = (
        not args.process_id,
        (args.events, args.injections, args.config, args.model.rpartition(":")[0] or None),
    )
    reservation = reserve_output(args.out, overwrite=args.overwrite, inputs=inputs, lock_on_host=True)
    with reservation if is_writer else nullcontext():
        events, injections = options.read_catalog(args)
        progress, shard = is_writer and not args.quiet, args.shard or joined
        temporary = None if args.checkpoint or joined else Path(f"{args.out}.checkpoint")
        settings = {"seed": args.seed, "progress": progress, "shard": shard}
        try:
            result = sirenkit.fit(
                events, injections, *config, **settings, checkpoint=args.checkpoint or temporary
            )
        except sirenkit.InputError:  # the same command would stop again
            Checkpoint(temporary).remove()
            raise
        if is_writer:
            result.save(args.out, overwrite=args.overwrite)
            Checkpoint(temporary).remove()
            print(format_summary(replace(result, source=args.out).summary()))
