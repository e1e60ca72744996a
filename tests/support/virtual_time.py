"""Processes and threads as greenlets on one virtual clock, so that any run replays exactly."""

import heapq
import itertools
import math
import queue
import random
from collections import deque

import greenlet

from provisioner.clock import Clock as ProcessClock
from provisioner.runtime import Runtime

EPOCH = 1_800_000_000.0


class Clock:
    def __init__(self):
        self.now = EPOCH
        self._agenda = []
        self._order = itertools.count()
        self.threads = {}
        self.closed = False

    def close(self):
        """Unwind the threads that never ended. Python cannot collect them by itself."""
        self.closed = True
        for thread, runtime in list(self.threads.items()):
            runtime.kill()
            thread.throw()
        self.threads.clear()
        self._agenda.clear()

    def at(self, when, action):
        heapq.heappush(self._agenda, (max(when, self.now), next(self._order), action))

    def run(self, until=lambda: False, limit=math.inf):
        """Run what is scheduled until the condition holds, or the time `limit` comes."""
        while not until():
            if not self._agenda or self._agenda[0][0] > limit:
                self.now = self.now if limit == math.inf else limit
                return
            self.now, _, action = heapq.heappop(self._agenda)
            action()


class VirtualRuntime(Runtime):
    """One process. A killed one never runs again, not even its `finally` blocks."""

    def __init__(self, clock, seed):
        self.random = random.Random(seed)
        self.true_clock = clock
        # The seconds that its monotonic clock has missed, as a paused virtual machine's does.
        self.missed = 0
        self.clock = ProcessClock(clock.now, lambda: clock.now - self.missed)
        self.dead = False
        self._idle = []
        self._scheduler = greenlet.getcurrent()
        while self._scheduler.parent:
            self._scheduler = self._scheduler.parent

    def start_with_clock_off_by(self, seconds):
        self.clock.__init__(self.true_clock.now + seconds, self.clock.ticks)

    def sleep(self, seconds):
        self.resume_at(self.true_clock.now + seconds, greenlet.getcurrent())
        self.pause()

    def try_spawn(self, task):
        if self._idle:
            thread = self._idle.pop()
        else:
            thread = greenlet.greenlet(self._run_tasks, self._scheduler)
            self.true_clock.threads[thread] = self
        thread.task = task
        self.resume_at(self.true_clock.now, thread)
        return True

    def _run_tasks(self):
        """A thread is used again, since a new greenlet costs more than most tasks do."""
        thread = greenlet.getcurrent()
        while True:
            thread.task()
            thread.task = None
            self._idle.append(thread)
            self.pause()

    def mailbox(self):
        return VirtualMailbox(self)

    def kill(self):
        self.dead = True

    def resume_at(self, when, thread):
        self.true_clock.at(when, lambda: self.dead or thread.switch())

    def pause(self):
        if self.true_clock.closed:
            raise greenlet.GreenletExit
        self._scheduler.switch()


class VirtualMailbox:
    def __init__(self, runtime):
        self._runtime = runtime
        self._items = deque()
        self._wake = None

    def put(self, item):
        self._items.append(item)
        if self._wake:
            self._runtime.true_clock.at(0, self._wake)

    def get(self, *, timeout):
        runtime, thread = self._runtime, greenlet.getcurrent()

        def wake():
            if self._wake is wake and not runtime.dead:
                self._wake = None
                thread.switch()

        if not self._items and timeout > 0:
            self._wake = wake
            runtime.true_clock.at(runtime.true_clock.now + timeout, wake)
            runtime.pause()
        if not self._items:
            raise queue.Empty
        return self._items.popleft()
