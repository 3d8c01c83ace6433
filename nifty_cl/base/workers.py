"""Worker threads that start on demand and serve for as long as the process lives.

Python's own executor refuses work once the main script has ended, although a run may still go on
in another thread or in an ``atexit`` function. Ctrl-C can also leave its locks held.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue


class Offer:
    """Work that a worker thread does, unless the offer is closed first. It must not raise."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work: Callable[[], None] | None = work
        self._busy = threading.RLock()
        #: That of the thread which has the offer, until the offer is closed.
        self._mailbox: SimpleQueue[Offer] | None = None

    def submit(self) -> None:
        """Hand the work to an idle thread, or to a new one."""
        try:
            mailbox = _idle.pop()
        except IndexError:
            mailbox = SimpleQueue()
            worker = threading.Thread(target=_serve, args=[mailbox], name="nifty_cl", daemon=True)
            # Python starts no threads at exit or beyond a quota. The caller then does all the work.
            try:
                worker.start()
            except RuntimeError:
                return
        self._mailbox = mailbox
        mailbox.put(self)

    def close(self) -> None:
        """Wait for the work if it has begun, and withdraw it otherwise."""
        with self._busy:
            self._work, mailbox, self._mailbox = None, self._mailbox, None
        # The thread counts as idle at once. A further one would bring a heap of its own.
        if mailbox is not None:
            _idle.append(mailbox)


_idle: list[SimpleQueue[Offer]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(mailbox: SimpleQueue[Offer]) -> None:
    while True:
        offer = mailbox.get()
        with offer._busy:
            if offer._work is not None:
                offer._work()
