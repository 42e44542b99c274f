"""Interrupts that Jupyter's kernel would ignore.

It raises KeyboardInterrupt only while its main thread handles a message. A job's tasks are separate
messages, which JupyterLab may send to another thread, so an interrupt can miss them all.
"""

import signal
import sys

_missed = 0


def _count(*_: object) -> None:
    global _missed
    _missed += 1


def listen() -> None:
    """Call it from a cell. The kernel installs its saved handler whenever it falls idle."""
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython and ipython.get_ipython(), "kernel", None)
    if kernel is not None and getattr(kernel, "saved_sigint_handler", None) is signal.SIG_IGN:
        kernel.saved_sigint_handler = _count


def missed() -> int:
    """How many there have been."""
    return _missed
