"""The `accelcheck` command, and the ending that a plugin's command can share with `verify`."""

import argparse
import io
import logging
import signal
import sys
from collections.abc import Sequence

from accelcheck.cli import lab, mutate, reduce, verify
from accelcheck.cli.verdict import conclude, open_out_folder
from accelcheck.errors import AccelcheckError
from accelcheck.plugin import registry
from accelcheck.support.progress import log
from accelcheck.support.tables import printable

__all__ = ["conclude", "main", "open_out_folder"]


def _stopped(reason: str, status: int) -> int:
    print(printable(f"accelcheck: {reason}".expandtabs()), file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="accelcheck",
        description="Check that a compiled accelerator computes the same as its model, as fast as it promised.",
        epilog="Exit status: 0 passed; 1 a check failed; 2 bad input or usage; 3 a tool or board is missing or broke.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (verify, reduce, mutate):
        module.add_command(commands)
    lab.add_commands(commands)
    registry.plugins().hook.accelcheck_commands(commands=commands)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not cost the verdict.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # As an exception, a termination unwinds through the code that stops child processes.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.run(options))
    except AccelcheckError as error:
        return _stopped(str(error), error.exit_status)
    except OSError as error:
        return _stopped(str(error), 3)
    except MemoryError as error:
        return _stopped(f"out of memory. {error}".strip(), 3)
    except KeyboardInterrupt:
        return _stopped("interrupted", 130)
    finally:
        signal.signal(signal.SIGTERM, earlier)
        log.removeHandler(handler)
