"""A load waits for a file that was written a moment ago. Nearly every test writes one, so here it does not."""

import time
from types import SimpleNamespace

from easyfabric.sources.connections import uploads

_SECONDS_LEFT = uploads.Watch.seconds_left


def install():
    uploads.Watch.seconds_left = lambda watch, files: 0


def pretend(monkeypatch):
    """Our clock stands still, so a file that the test writes from now on is new however slow the test is."""
    wait, now = SimpleNamespace(seconds=[], happens=lambda: None), time.time()

    def sleep(seconds):
        wait.seconds.append(round(seconds))
        wait.happens()

    monkeypatch.setattr(uploads.Watch, "seconds_left", _SECONDS_LEFT)
    monkeypatch.setattr(uploads, "time", SimpleNamespace(time=lambda: now, sleep=sleep))
    return wait
