"""The emulator's scenario for one seed of a simulation of pools."""

from collections import defaultdict

from tests.guarantees.weather import FAULTS

WEST, EAST = [f"us-west1-{z}" for z in "abc"], [f"us-east1-{z}" for z in "bcd"]
# Shorter than GKE's, so that the loop polls less often for the same events.
DURATIONS = {
    "create": [90, 150],
    "delete": [30, 90],
    "pool_create": [60, 120],
    "pool_delete": [11, 90],
    "slow_stockout": [600, 700],
    "late_capacity": [200, 400],
    "failed_bringup": [550, 650],
    "compute_shows": [30, 90],
}
# A stockout that lists no error shows only with this poll, within the durations above.
QUICK_POLL = 5
STOCKOUTS = [
    {"kind": "stockout"},
    {"kind": "stockout"},
    {"kind": "stockout", "refused": True},
    {"kind": "slow_stockout"},
    {"kind": "slow_stockout", "conditions_show": True},
    {"kind": "late_capacity"},
]
OTHERS = [
    {"kind": "nodes_not_registered"},
    {"kind": "nodes_not_registered"},
    {"kind": "quota"},
    {"kind": "quota", "refused": False},
    {"kind": "ip_space"},
    {"kind": "unsupported_machine_type"},
    {"kind": "permission", "refused": False},
    {"kind": "internal", "message": "Internal error encountered."},
]
CALLS = ["*", "nodePools.create", "nodePools.create", "nodePools.delete", "nodePools.get"]
CALLS += ["operations.*", "clusters.delete", "instanceGroupManagers.*"]
UNKNOWNS = {
    "side_by_side": [True, True, True, False],
    "cancel": ["refuse", "accept"],
    "cluster_during_operation": ["RUNNING", "RECONCILING"],
    "cluster_after_failure": ["RUNNING", "RUNNING", "DEGRADED", "ERROR"],
    "failed_status": ["ERROR", "RUNNING_WITH_ERROR"],
}


def draw_scenario(dice, shortages, *, poll, settle, only_stockouts):
    """Return a scenario, and its kinds of failure by zone and machine.

    `shortages` has the chance that each machine type fails in a zone.
    """
    stockouts = STOCKOUTS + [{"kind": "silent_stockout"}] * (4 if poll == QUICK_POLL else 0)
    rules, failures = [], defaultdict(set)
    for machine, chance in shortages.items():
        for zone in (zone for zone in WEST + EAST if dice.random() < chance):
            rule = dice.choice(stockouts if only_stockouts or dice.random() < 0.8 else OTHERS)
            rules.append({"location": zone, "machine_type": machine, **rule})
            failures[zone, machine].add(rule["kind"])
    pools = {key: dice.choice(values) for key, values in UNKNOWNS.items()}
    scenario = {"durations": DURATIONS, "failures": rules, "pools": pools}
    if not only_stockouts:
        faults = [
            {"call": dice.choice(CALLS), "probability": 0.4, "times": dice.choice([2, 8]), **fault}
            for fault in dice.sample(FAULTS, dice.choice([0, 1, 2]))
        ]
        # A create may land as late as `settle` after it was sent, and no later.
        late = {"call": "nodePools.create", "kind": "delay", "delay": settle - 62, "times": 2}
        extras = [
            (1.0, "faults", faults),
            (0.2, "faults", [late, *faults]),
            (0.15, "delete_failures", [{"pool": "", "times": dice.randint(1, 3)}]),
            (0.15, "maintenance", [{"after": dice.uniform(0, 90), "duration": 200}]),
        ]
        scenario |= {key: value for chance, key, value in extras if dice.random() < chance}
    return scenario, failures
