"""The command line. Commands parse, call the library and print.

Nothing here imports NumPy or the library at module level, so that `--help` answers at once.
"""

import gc
import os

from morphora.cli.interrupt import exit_status, watch_for_interrupt


def main() -> None:
    try:
        watch_for_interrupt()
        # Searching the libraries for cycles, as they load and at exit, takes half a second.
        gc.set_threshold(20_000)
        # After Ctrl-C, loky's process for tidying up would warn that it had something to tidy.
        os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
        from morphora.cli.app import app  # Here, so that Ctrl-C is quiet while it loads too.

        app(prog_name="morphora")
    except KeyboardInterrupt as interrupt:
        raise SystemExit(exit_status(interrupt)) from None
    finally:
        gc.freeze()
