"""Turning Ctrl-C into an orderly stop, so that a search can return its result so far."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class InterruptHandler:
    """Records a KeyboardInterrupt in `error`, for the search to act on at its next pause.

    Inside a compiled step the exception would destroy the run's state, whose buffers are donated. So the first
    interrupt is deferred, except inside `catch`. A second one is raised at once.
    """

    def __init__(self) -> None:
        self.error: KeyboardInterrupt | None = None
        self._is_catching = False

    @contextmanager
    def install(self) -> Iterator[None]:
        """Handle SIGINT in this context, unless the application has its own handler or this is not the main thread."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, self._handle_signal)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    @contextmanager
    def catch(self) -> Iterator[None]:
        """Let an interrupt end the user's code in this context at once, and continue after the context."""
        try:
            self._is_catching = True
            yield
        except KeyboardInterrupt as error:
            self.error = error
        finally:
            self._is_catching = False

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        is_repeated = self.error is not None
        self.error = KeyboardInterrupt()
        if self._is_catching or is_repeated:
            raise self.error
