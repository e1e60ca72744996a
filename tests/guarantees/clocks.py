"""Gives some of a simulation's processes a wrong clock. The oracles go by the emulator's.

A process reads its wall clock only as it starts. A step of that clock therefore reaches only the
machine's later processes, and so each process draws an error of its own.
"""

import random

ERRORS = [3, 120, 600, 7 * 3600, 48 * 3600]


def give_wrong_clocks(story, seed):
    # Dice of its own leave the rest of a seed's story as it is.
    dice, sim = random.Random(f"clocks/{seed}"), story.sim
    share, new_process = dice.choice([0, 0.3, 1]), sim.new_process

    def with_a_clock():
        process = new_process()
        if dice.random() < share:
            sign = dice.choice([-1, 1])
            story.happened.add("clock ahead" if sign > 0 else "clock behind")
            process.with_clock_off_by(sign * dice.choice(ERRORS))
        return process

    sim.new_process = with_a_clock
