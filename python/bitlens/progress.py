"""Progress bars that survive a fork."""

import os
import threading

from tqdm.auto import tqdm


class ProgressBar(tqdm):  # type: ignore[type-arg]
    """tqdm, less the watchdog thread that would outlive the bar."""

    monitor_interval = 0


# Another thread may hold tqdm's lock at a fork, and even a hidden bar takes it.
os.register_at_fork(after_in_child=lambda: ProgressBar.set_lock(threading.RLock()))
