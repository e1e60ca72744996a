"""The safeguards of networks, subnets, routers and firewall rules."""

from tests.guarantees.breaks import Break

SEEDS = "tests/guarantees/networks/test_networks.py::test_a_few_seeds_break_no_promise"
LIFECYCLE = "tests/workflows/test_networks.py"
PLUMBING = "tests/resources/network/test_plumbing.py"
NO_LEDGER = "tests/workflows/test_networks_without_a_ledger.py"

BREAKS = [
    Break(
        "A create waits for what it needs",
        "policy/dependencies.py",
        "return _all_running(run, record.prerequisites)",
        "return True",
        SEEDS,
    ),
    Break(
        "A delete waits for what depends on it",
        "engine/dependents.py",
        "return list(found.values())",
        "return []",
        SEEDS,
    ),
    Break(
        "A router stays while a cluster may use it",
        "resources/network/kind.py",
        'if record.part == "router":',
        "if False:",
        f"{LIFECYCLE}::test_a_router_stays_while_another_runs_cluster_may_use_its_nat",
    ),
    Break(
        "A router is proven ours again after the listing of its users",
        "resources/network/kind.py",
        " or found.token != router.token or router.id not in (None, found.id):",
        ":",
        f"{LIFECYCLE}::test_no_delete_is_sent_for_a_router_that_goes_while_its_users_are_listed",
    ),
    Break(
        "A range is never used twice",
        "policy/networks.py",
        "if cluster.ranges and cluster.project == project:",
        "if False:",
        f"{LIFECYCLE}::test_a_private_pair_fails_over_to_another_region_and_leaves_an_empty_project",
    ),
    Break(
        "A copied description proves nothing",
        "resources/network/description.py",
        '_names(compute, project, fields[_RESOURCE], resource["selfLink"])',
        "True",
        f"{NO_LEDGER}::test_lookalikes_are_left",
    ),
    Break(
        "An expired description alone deletes nothing that a cluster uses",
        "resources/network/by_description.py",
        "if not staying:",
        "if True:",
        f"{NO_LEDGER}::test_an_extended_run_keeps_all_although_its_descriptions_have_expired",
    ),
    Break(
        "A partial listing proves no network unused",
        "resources/network/by_description.py",
        "if not faults:",
        "if True:",
        f"{NO_LEDGER}::test_an_incomplete_listing_of_clusters_proves_no_network_unused",
    ),
    Break(
        "Plumbing stays while the network may be in use",
        "resources/leftovers/of_network.py",
        "(why := gap or next(self._signs_of_use(network, seen), None))",
        "(why := gap)",
        f"{PLUMBING}::test_nothing_of_anothers_is_deleted_from_a_network_that_may_be_in_use",
    ),
    Break(
        "Plumbing stays after a partial listing",
        "resources/leftovers/of_network.py",
        "(why := gap or next(",
        "(why := next(",
        f"{PLUMBING}::test_nothing_of_anothers_is_deleted_from_a_network_that_may_be_in_use",
    ),
    Break(
        "Only a network that is proven ours is cleared",
        "resources/leftovers/of_network.py",
        ' or owner_of(record, found, self.run.timing.settle) != "ours"',
        "",
        f"{PLUMBING}::test_a_strangers_network_of_our_networks_name_is_not_cleared",
    ),
    Break(
        "Only a network that is to be deleted is cleared",
        "resources/leftovers/of_network.py",
        'due = step in ("delete", "wait")',
        "due = True",
        f"{PLUMBING}::test_a_ledger_that_expires_before_its_network_does_not_clear_it",
    ),
    Break(
        "Plumbing is read again before its delete",
        "resources/leftovers/plumbing.py",
        " and fresh.uses <= listed.uses",
        "",
        f"{PLUMBING}::test_a_rule_that_changes_after_the_listing_is_left",
    ),
    Break(
        "A load balancer that serves another network is left",
        "resources/leftovers/plumbing.py",
        'reasons.setdefault(path, "it also serves something outside the network")',
        "pass",
        f"{PLUMBING}::test_a_load_balancer_that_is_not_the_networks_alone_is_named_and_left",
    ),
    Break(
        "A load balancer that is older than the network is left",
        "resources/leftovers/plumbing.py",
        "(item.created_at or 0) < network.created_at",
        "False",
        f"{PLUMBING}::test_a_load_balancer_that_is_not_the_networks_alone_is_named_and_left",
    ),
    Break(
        "A certificate does not go with a network",
        "resources/leftovers/plumbing.py",
        'if item.collection == "sslCertificates":',
        "if False:",
        f"{PLUMBING}::test_certificates_external_addresses_and_shared_checks_are_left",
    ),
]
