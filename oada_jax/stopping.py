"""SIGTERM and Ctrl-C as requests to stop, which training grants once it has saved."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class Stopped(KeyboardInterrupt):
    def __init__(self, signal_number: int, saved_step: int | None = None) -> None:
        saved = f" and saved at step {saved_step}" if saved_step else ""
        super().__init__(f"Stopped{saved}. The same command continues the run.")
        self.exit_code, self.saved_step = 128 + signal_number, saved_step


@dataclass
class StopRequest:
    signal_number: int = 0


def stop_at_once(signal_number: int, _frame: object) -> None:
    raise Stopped(signal_number)


@contextmanager
def deferred_stop() -> Iterator[StopRequest]:
    """Notes the signals that would have gone to `stop_at_once`. A second Ctrl-C does not wait.

    A program that has not chosen that handler keeps its own.
    """
    request = StopRequest()

    def note(signal_number: int, _frame: object) -> None:
        request.signal_number = signal_number
        if signal_number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    ours = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) is stop_at_once]
    for number in ours:
        signal.signal(number, note)
    try:
        yield request
    finally:
        for number in ours:
            signal.signal(number, stop_at_once)
    if request.signal_number:  # It came during the last step.
        raise Stopped(request.signal_number)
