from email.utils import formatdate

import pytest

from provisioner.clock import Clock

START, HOUR = 1_800_000_000.25, 3600


class Machine:
    """A clock that starts wrong, and the true time that passes around it."""

    def __init__(self, off_by):
        self.true, self.missed = START, 0
        self.clock = Clock(START + off_by, lambda: self.true - self.missed - START)

    def call(self, there=0.05, back=0.05):
        asked_at = self.clock.ticks()
        self.true += there
        date = formatdate(int(self.true), usegmt=True)
        self.true += back
        self.clock.note_reply(date, asked_at)

    def error(self, read):
        return read() - self.true


@pytest.mark.parametrize(("there", "back"), [(0.05, 0.05), (40, 0.05), (0.05, 40)])
def test_a_right_clock_is_left_exact_by_whole_seconds_and_slow_replies(there, back):
    machine = Machine(0)
    for _ in range(20):
        machine.call(there, back)
        assert (machine.clock.set(), machine.clock.lag) == (0, 0)
    assert machine.error(machine.clock.now) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("off_by", [-7 * HOUR, -2, 2, 7 * HOUR])
def test_a_wrong_clock_is_never_set_ahead_and_gets_closer_without_going_back(off_by):
    machine = Machine(off_by)
    machine.call()
    assert machine.clock.set() == pytest.approx(-off_by, abs=1)
    errors = []
    for _ in range(20):
        errors.append(machine.error(machine.clock.now))
        machine.call()
    assert errors == pytest.approx(sorted(errors), abs=1e-4)
    assert -1 < errors[0] < -0.2 < errors[-1] < 0


@pytest.mark.parametrize("off_by", [-7 * HOUR, 7 * HOUR])
def test_a_reply_moves_no_deadline_until_the_clock_is_set(off_by):
    machine = Machine(off_by)
    assert machine.clock.set() == 0
    machine.call()
    assert machine.error(machine.clock.now) == pytest.approx(off_by)
    assert -1 < machine.error(machine.clock.google_now) < 0


def test_what_a_slow_first_reply_hid_is_corrected_without_going_back():
    machine = Machine(20)
    machine.call(there=30, back=0.05)
    machine.clock.set()
    machine.call()
    assert machine.error(machine.clock.now) == pytest.approx(20)
    assert -1 < machine.error(machine.clock.google_now) < 0


def test_the_first_reply_after_a_pause_of_the_machine_makes_up_for_it():
    machine = Machine(0)
    machine.call()
    machine.clock.set()
    machine.true, machine.missed = machine.true + HOUR, HOUR
    machine.call()
    assert -1 < machine.error(machine.clock.now) < 0


@pytest.mark.parametrize("date", [None, "", "soon", "Tue, 14 Nov 99999999999 22:13:20 GMT"])
def test_a_reply_with_no_usable_date_leaves_the_machines_time(date):
    machine = Machine(HOUR)
    machine.clock.note_reply(date, 0)
    assert (machine.clock.set(), machine.clock.is_set) == (0, True)
    assert machine.error(machine.clock.now) == HOUR
