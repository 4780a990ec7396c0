"""`harmonium compile`."""

import time

from harmonium._cli import terminal


def compile_kernels() -> None:
    """Compile every kernel for this CPU now, as for a container image."""
    from harmonium._backends.device import compile_kernels

    started = time.monotonic()
    folder = compile_kernels()
    terminal.say(f"The kernels are compiled ({time.monotonic() - started:.0f} s), and kept in:")
    terminal.show(folder)
