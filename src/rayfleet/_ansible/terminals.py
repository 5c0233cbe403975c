"""Closing the pseudo-terminal in which ansible-runner has run a playbook."""

from ptyprocess import PtyProcess

_close_as_usual = PtyProcess.close


def close_at_once_when_done() -> None:
    """Spares the 0.1 s that closing one waits for its program to end, if that has ended.

    The wait is a setting of each terminal, but ansible-runner does not hand its terminal out.
    """
    PtyProcess.close = _close


def _close(terminal: PtyProcess, force: bool = True) -> None:
    if terminal.terminated:
        terminal.delayafterclose = 0
    _close_as_usual(terminal, force)
