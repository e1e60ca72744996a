"""The proofs that a leftover is ours, and the safeguards around its delete."""

from tests.guarantees.breaks import Break

PROOFS = "tests/resources/leftovers/test_proofs.py"
SWEEPS = "tests/resources/leftovers/test_sweep.py"
CLEAN = "tests/resources/leftovers/test_clean.py"
LAST_READ = "tests/resources/leftovers/test_last_read.py"
SAVED = f"{CLEAN}::test_a_disk_that_was_saved_after_readiness_is_kept"


def proof(safeguard, old, new):
    return Break(safeguard, "resources/leftovers/proofs.py", old, new, PROOFS)


def guard(safeguard, module, old, new, test):
    return Break(safeguard, f"resources/leftovers/{module}.py", old, new, f"{SWEEPS}::{test}")


BREAKS = [
    *(
        Break(safeguard, "resources/leftovers/of_clusters.py", old, new, CLEAN)
        for safeguard, old, new in [
            ("disk: the latest stored read", "identity.merged(stored)", "identity"),
            ("disk: an unread ledger", "return unread or self.", "return self."),
        ]
    ),
    Break(
        "disk: read after teardown",
        "workflows/down.py",
        "is_last=not tearing_down",
        "is_last=True",
        f"{LAST_READ}::test_the_policy_that_teardown_leaves_counts",
    ),
    Break(
        "disk: no policy from before teardown ended",
        "resources/leftovers/notes.py",
        "identity.without_policies()",
        "identity",
        f"{LAST_READ}::test_a_disk_is_kept_if_no_read_follows_teardown",
    ),
    Break(
        "cluster: a last look that has grown old",
        "engine/deleter.py",
        " or reader.now() > reading.began + _FRESH_FOR",
        "",
        f"{LAST_READ}::test_gke_is_asked_again_before_the_delete_if_the_volumes_took_long",
    ),
    Break(
        "rule: it outlasts the parts whose other proof is not stored",
        "resources/leftovers/findings.py",
        "if not subject.identity_is_stored:",
        "if False:",
        LAST_READ,
    ),
    proof("not older than the cluster", "item.created_at >= born", "True"),
    proof("disk: the cluster's label", "creator is None and not inherited", "False"),
    proof("disk: no other creator", "creator not in (None, evidence.base32)", "False"),
    proof("disk: no static volume", "disk.name in evidence.identity.static_disks", "False"),
    proof("disk: the driver's description", "if not from_driver:", "if False:"),
    proof("disk: no other user", "node_cluster not in (None, evidence.base32)", "False"),
    proof("disk: not attached", 'disk.json.get("users")', "False"),
    proof("rule: the id in the node tag", 'parts[2] == (cluster.id or "")[:8]', "True"),
    proof("rule: no other target", "len(rule.tags) > 1", "False"),
    proof("rule: one of GKE's names", "rule.name not in names and", "False and"),
    proof("rule: the cluster's hash", "key_in(name) == short_hash(uid)", "True"),
    proof("rule: the whole form of the name", "_L4_RULE.fullmatch(name)", "True"),
    proof("rule: the cluster's network", "not evidence.has_in_network(rule)", "False"),
    proof("subnet: GKE's name", "re.fullmatch(GKE_SUBNET, subnet.name)", "True"),
    proof("subnet: the cluster's network", "evidence.has_in_network(subnet)", "True"),
    proof(
        "subnet: the cluster's own", "subnet.name == evidence.cluster.placement.subnetwork", "True"
    ),
    proof("group: the cluster's UID", "uid == evidence.identity.kube_system_uid", "True"),
    proof(
        "name: a whole name of GKE's", "_KEYED_NAMES.fullmatch(name)", "_KEYED_NAMES.match(name)"
    ),
    proof(
        "name: the cluster's key",
        "key not in evidence.keys:\n        return None",
        "key not in evidence.keys:\n        return key and Verdict(True, why)",
    ),
    proof("name: a key that is not shared", "if key in evidence.shared:", "if False:"),
    proof(
        "name: only a proven rule reveals a key",
        "judge(rule, evidence)) and verdict.proven",
        "judge(rule, evidence))",
    ),
    proof(
        "backend: a proven group of its name",
        "judge(group, evidence)) and verdict.proven",
        "judge(group, evidence)) or True",
    ),
    guard(
        "the fresh read proves it again",
        "removal",
        "not is_proven(fresh)",
        "False",
        "test_each_delete_follows_a_fresh_read",
    ),
    guard(
        "the fresh read shows the same resource",
        "removal",
        "fresh.id != item.id",
        "False",
        "test_each_delete_follows_a_fresh_read",
    ),
    guard(
        "GKE confirms that the cluster has gone",
        "of_clusters",
        "cluster.id != record.id",
        "True",
        "test_a_ledger_alone_does_not_show_that_a_cluster_has_gone",
    ),
    guard(
        "what proves another is deleted last",
        "findings",
        "users[path].add(one.item.path)",
        "pass",
        "test_the_rule_that_proves_a_load_balancer_outlasts_it",
    ),
    guard(
        "a partial list proves nothing",
        "look",
        "if missing:",
        "if False:",
        "test_a_partial_list_keeps_the_run_open",
    ),
    guard(
        "a name needs the list of rules",
        "of_clusters",
        '"firewalls" in missed and',
        "False and",
        "test_without_the_list_of_rules_no_name_is_trusted",
    ),
    guard(
        "`report` deletes nothing",
        "findings",
        "one.verdict.proven and one.subject.may_delete",
        "one.verdict.proven",
        "test_report_deletes_nothing_and_gives_the_commands",
    ),
    Break(
        "`clean` keeps a disk that may hold data",
        "resources/leftovers/findings.py",
        "one.verdict.proven and _may_hold_data(one)",
        "False",
        SAVED,
    ),
    Break(
        "every volume of a disk says Delete",
        "resources/cluster/identity.py",
        "disposable -= {",
        "_ = {",
        SAVED,
    ),
    Break("the latest reclaim policy counts", "state/identity.py", "max(reads", "min(reads", SAVED),
]
