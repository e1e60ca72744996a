"""The emulator's scenario for one seed: as bad as it gets within the stated assumptions."""

ZONES = ["us-central1-a", "us-central1-b", "us-east1-c", "us-east1-d"]
# Shorter than GKE's, so that the loop polls less often for the same events.
DURATIONS = {
    "create": [150, 270],
    "delete": [30, 150],
    "slow_stockout": [500, 700],
    "late_capacity": [300, 500],
    "failed_bringup": [200, 400],
    "compute_shows": [30, 150],
    # Up to more than a poll, so that racing relabels can overwrite each other unseen.
    "relabel": [2, 90],
}
# From the start of a read to the landing of the delete that follows it.
LONGEST_RACE = 150
FAILURES = [
    ("stockout", {"kind": "stockout"}),
    ("stockout", {"kind": "stockout"}),
    ("stockout", {"kind": "stockout"}),
    ("stockout", {"kind": "stockout"}),
    ("stockout", {"kind": "stockout", "refused": True}),
    ("stockout", {"kind": "slow_stockout"}),
    ("stockout", {"kind": "slow_stockout"}),
    ("stockout", {"kind": "slow_stockout", "conditions_show": True}),
    ("stockout", {"kind": "slow_stockout", "compute_shows": False}),
    ("stockout", {"kind": "silent_stockout"}),
    ("stockout", {"kind": "late_capacity"}),
    ("stockout", {"kind": "late_capacity", "compute_shows": False, "after": 700}),
    ("bringup", {"kind": "nodes_not_registered", "compute_shows": True}),
    ("bringup", {"kind": "apiserver_unhealthy"}),
    ("quota_location", {"kind": "quota", "refused": False}),
    ("network", {"kind": "ip_space"}),
    ("unsupported_location", {"kind": "unsupported_machine_type"}),
    ("permission", {"kind": "permission", "refused": False}),
    ("transient", {"kind": "internal", "message": "Internal error encountered."}),
]
FAULTS = [
    {"status": 503},
    {"status": 500, "when": "after"},
    {"status": 429, "retry_after": 20},
    {"kind": "drop"},
    {"kind": "drop", "when": "after"},
    {"kind": "garbage"},
    {"kind": "garbage", "when": "after"},
    {"kind": "hang", "when": "after"},
    # It takes effect after its sender has given up.
    {"kind": "delay", "delay": 55},
    # Its answer is stale when it comes.
    {"kind": "delay", "delay": 8, "when": "after"},
]
CALLS = [
    "*",
    "clusters.create",
    "clusters.create",
    "clusters.delete",
    "clusters.get",
    "operations.*",
]


def draw_scenario(dice, settle):
    """Return a scenario, and the class of the failures in each of its zones."""
    troubled = {zone: dice.choice(FAILURES) for zone in ZONES if dice.random() < 0.5}
    scenario = {
        "durations": DURATIONS,
        "instance_groups_while_provisioning": dice.random() < 0.9,
        "failures": [
            {"location": zone, "probability": dice.choice([0.5, 1, 1]), **rule}
            for zone, (_, rule) in troubled.items()
        ],
        "faults": [
            {"call": dice.choice(CALLS), "probability": dice.choice([0.1, 0.3, 0.5]), **fault}
            | {"times": dice.choice([3, 10, 30])}
            for fault in dice.sample(FAULTS, dice.choice([0, 1, 2, 4]))
        ],
    }
    # A create may land and show as late as `settle` after it was sent, and no later.
    late = {"call": "clusters.create", "kind": "delay", "delay": settle - 62, "probability": 0.4}
    extras = [
        (0.3, "faults", [late, *scenario["faults"]]),
        (0.35, "late_visibility", [5, 60]),
        (0.15, "quota", {"regional_cpus": 16, "refused": dice.random() < 0.5}),
        (0.2, "delete_failures", [{"times": dice.randint(1, 5), "probability": 0.6}]),
        (0.2, "maintenance", [{"after": dice.uniform(0, 90), "duration": 240, "times": 3}]),
        (0.1, "remove_error_clusters_after", [10, 300]),
    ]
    scenario |= {key: value for chance, key, value in extras if dice.random() < chance}
    return scenario, {zone: error_class for zone, (error_class, _) in troubled.items()}
