"""Each finding is held against what the emulator then does with the same spec."""

import pytest

from provisioner.doctor import report
from provisioner.doctor.examination import examine
from provisioner.emulator.access import Access
from provisioner.spec import load_spec
from tests.support.discovery import watch
from tests.support.leases import leased_spec
from tests.support.virtual import ENDPOINT, PROJECT, Sim, spec

T4 = {"machine_type": "n1-standard-4", "accelerators": [{"type": "nvidia-tesla-t4", "count": 1}]}
NET = f"projects/{PROJECT}/global/networks/ci"
SUBNET = f"projects/{PROJECT}/regions/us-central1/subnetworks/nodes"


def checks_of(sim, wanted, timeout=60):
    projects = {profile.name: profile.project or PROJECT for profile in wanted.up}
    return sim.start(lambda world: examine(world, wanted, lambda: projects, timeout)).wait()


def found(sim, wanted, status="failed", **options):
    rows = report.document(checks_of(sim, wanted, **options))["checks"]
    return [
        (row["check"], row["location"], f"{row['message']} {row['fix'] or ''}".strip())
        for row in rows
        if row["status"] == status
    ]


def alone(**keys):
    return spec(retry_locations=[], timing={"poll": "1m"}, **keys)


def regional(**limits):
    return {"quota": {"regional": {"us-central1": limits}}}


@pytest.mark.parametrize(
    ("scenario", "keys", "check", "words"),
    [
        (
            {"missing_permissions": ["container.clusters.create"]},
            {},
            "permissions",
            "The caller lacks container.clusters.create, for creating and deleting clusters. "
            "Grant the caller `roles/container.clusterAdmin` on ci-project.",
        ),
        (
            regional(SSD_TOTAL_GB=250),
            {},
            "quota",
            "SSD_TOTAL_GB in us-central1: 250 of 250 free, and the run needs 300. "
            "Raise the quota to 300, or lower `disk_size_gb` or `num_nodes`.",
        ),
        (
            {"zones": {"us-central1-a": {"accelerators": []}}},
            T4,
            "machines",
            "nvidia-tesla-t4 is not on offer in us-central1-a. Choose a zone that has it, "
            "such as us-central1-b, us-central1-c, us-central1-f.",
        ),
        (
            {},
            {"version": "1.37", "release_channel": "regular"},
            "version",
            "The rapid channel has it: set `release_channel: rapid`",
        ),
        ({"api_disabled": True}, {}, "API", "gcloud services enable container.googleapis.com"),
        (
            {
                "forbidden_projects": [PROJECT],
                "disabled_services": ["cloudresourcemanager.googleapis.com", "iam.googleapis.com"],
            },
            {},
            "permissions",
            "roles/container.clusterAdmin",
        ),
        ({"zones": {"us-central1-a": {"status": "DOWN"}}}, {}, "machines", "us-central1-a is down"),
        (
            {
                "zones": {
                    "us-central1-a": {"machine_types": ["n2-*"]},
                    "us-central1-b": {"machine_types": []},
                }
            },
            {"location": "us-central1"},
            "machines",
            "Set `node_locations` to zones that have it: us-central1-c, us-central1-f.",
        ),
        (
            {"zones": {"us-central1": {"accelerators": []}}},
            {"location": "us-central1-*", **T4},
            "machines",
            "No zone of us-central1 is up and offers n1-standard-4+nvidia-tesla-t4.",
        ),
        (regional(CPUS=11), {"machine_type": "e2-standard-4"}, "quota", "CPUS in us-central1: 11"),
        (regional(CPUS=5), {"spot": True}, "quota", "CPUS in us-central1: 5 of 5"),
        (regional(PREEMPTIBLE_CPUS=5), {"spot": True}, "quota", "PREEMPTIBLE_CPUS in"),
        (regional(N2_CPUS=23), {"machine_type": "n2-custom-8-16384"}, "quota", "needs 24."),
        (regional(NVIDIA_T4_GPUS=2), T4, "quota", "NVIDIA_T4_GPUS in us-central1"),
        (regional(NVIDIA_L4_GPUS=5), {"machine_type": "g2-standard-24"}, "quota", "needs 6."),
        (regional(IN_USE_ADDRESSES=8), {"location": "us-central1"}, "quota", "private_nodes"),
        ({"quota": {"project_cpus": 11}}, {"count": 2}, "quota", "CPUS_ALL_REGIONS in ci-project"),
        ({"quota": {"project": {"FIREWALLS": 6}}}, {}, "quota", "FIREWALLS in ci-project: 3 of 6"),
        ({"quota": {"project": {"NETWORKS": 1}}}, {"create_network": True}, "quota", "NETWORKS in"),
        ({"compute": {"default_network": False}}, {}, "network", "has no network default."),
    ],
)
def test_it_names_what_then_fails_the_create(scenario, keys, check, words):
    wanted = alone(**keys)
    with Sim(**scenario) as sim:
        ((name, _, text),) = found(sim, wanted)
        assert (name, words in text) == (check, True), text
        assert not sim.calls("clusters.create")
        up = sim.up(wanted)
        sim.pass_time(3000)
        assert up.error or up.result.state == "failed"


@pytest.mark.parametrize(
    ("limits", "keys"),
    [
        ({"CPUS": 12, "E2_CPUS": 0}, {"machine_type": "e2-standard-4"}),
        ({"CPUS": 0, "N2_CPUS": 0, "SSD_TOTAL_GB": 0}, {"machine_type": "n4-standard-4"}),
        ({"CPUS": 6, "PREEMPTIBLE_CPUS": 0}, {"spot": True}),
        ({"N2_CPUS": 0, "PREEMPTIBLE_CPUS": 12}, {"machine_type": "n2-standard-4", "spot": True}),
        ({"NVIDIA_T4_GPUS": 3, "PREEMPTIBLE_NVIDIA_T4_GPUS": 0}, {**T4, "spot": True}),
        ({"CPUS": 0, "A2_CPUS": 0, "NVIDIA_A100_GPUS": 3}, {"machine_type": "a2-highgpu-1g"}),
        ({"IN_USE_ADDRESSES": 0}, {"private_nodes": True}),
        ({"SSD_TOTAL_GB": 0}, {"disk_type": "pd-standard"}),
        ({}, {"create_network": True, "private_nodes": True, "nat": True}),
        ({}, {"machine_type": "e2-custom-4-8192"}),
        ({}, {"location": "us-central1", "autopilot": True}),
        ({}, {"location": "us-central1-*", "version": "1.36"}),
    ],
)
def test_it_raises_no_false_alarm(limits, keys):
    with Sim(**regional(**limits)) as sim:
        assert found(sim, alone(**keys)) == []
        assert sim.up(alone(**keys)).wait().state == "ready"


def test_a_quota_that_is_only_partly_read_is_not_called_enough():
    with Sim() as sim:
        for machine, words in ("e2-medium", "Enough."), ("n4-standard-4", "Enough of what can be"):
            rows = found(sim, alone(machine_type=machine), "passed")
            assert [text.startswith(words) for check, _, text in rows if check == "quota"] == [True]


def test_it_only_reads_and_makes_each_read_once():
    with Sim(missing_permissions=["iam.*"]) as sim:
        faults = watch(sim.cloud)
        checks_of(sim, spec({"name": "a", **T4}, {"name": "b", **T4}, {"name": "c", "count": 9}))
        assert (faults, sim.objects) == ([], {})
        verbs = {request.call.rpartition(".")[2] for request in sim.cloud.requests}
        assert verbs == {"get", "list", "aggregatedList", "testIamPermissions"}
        assert (len(sim.calls("regions.get")), len(sim.calls("serverConfig.get"))) == (2, 3)


def test_the_locations_are_checked_side_by_side():
    with Sim() as sim:
        sim.cloud.fault("serverConfig.get", kind="delay", delay="5s")
        began = sim.now
        assert found(sim, spec(), "unchecked") == []
        assert sim.now - began < 7


def test_a_failover_needs_room_beside_the_failed_cluster_but_only_in_its_region():
    with Sim(quota={"regional": {"*": {"SSD_TOTAL_GB": 500}}}) as sim:
        ((_, location, text),) = found(sim, spec())
    assert location == "us-central1-b"
    assert "needs 600 while a failed cluster is still being deleted" in text


def test_other_profiles_and_strangers_take_quota_too():
    with Sim(**regional(SSD_TOTAL_GB=800)) as sim:
        sim.cloud.add_cluster(PROJECT, "us-central1-f", "theirs")
        assert found(sim, alone()) == []
        two = spec({"name": "a", "retry_locations": []}, {"name": "b", "retry_locations": []})
        assert ["500 of 800 free, and the run needs 600." in x for *_, x in found(sim, two)] == [
            1,
            1,
        ]


def test_a_location_takes_a_hundred_clusters():
    with Sim() as sim:
        sim.cloud.add_cluster(PROJECT, "us-central1-a", "theirs")
        ((*_, text),) = found(sim, alone(count=100))
    assert text.startswith("cluster slots in us-central1-a: 99 of 100 free")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"network": "typo"}, "ci-project has no network typo."),
        ({"network": "ci"}, "ci is a custom-mode network, and no subnetwork is named."),
        ({"network": "ci", "subnetwork": "x"}, "ci has no subnetwork x in us-central1."),
        ({"subnetwork": "nodes"}, "default has no subnetwork nodes in us-central1."),
        (
            {"network": "ci", "subnetwork": "nodes", "pod_range": "pod"},
            "nodes has no secondary range pod. Set `pod_range` to pods, or a size such as /20.",
        ),
        ({"network": NET, "subnetwork": SUBNET, "pod_range": "pods"}, None),
        ({"network": "ci", "create_subnetwork": True}, None),
        ({"subnetwork": "default"}, None),
    ],
)
def test_it_agrees_with_gke_about_a_network(keys, words):
    ranges = [{"rangeName": "pods", "ipCidrRange": "10.64.0.0/14"}]
    subnet = {"network": "ci", "ipCidrRange": "10.0.0.0/22", "secondaryIpRanges": ranges}
    with Sim(compute={"strict_networks": True}) as sim:
        sim.cloud.add_compute_resource(NET, {"autoCreateSubnetworks": False})
        sim.cloud.add_compute_resource(SUBNET, subnet)
        texts = [text for *_, text in found(sim, alone(**keys))]
        assert [words in text for text in texts] == ([True] if words else [])
        assert sim.up(alone(**keys)).wait().state == ("failed" if words else "ready")


RULE = {"firewall": [{"allow": ["tcp:80"], "source_ranges": ["10.0.0.0/8"]}]}


@pytest.mark.parametrize(
    ("permission", "keys", "role"),
    [
        ("compute.subnetworks.create", {"create_network": True}, "compute.networkAdmin"),
        ("compute.routers.create", {"create_network": True, "nat": True}, "compute.networkAdmin"),
        ("compute.firewalls.create", {"create_network": True}, "compute.securityAdmin"),
        ("compute.instances.list", {"create_network": True}, "compute.networkAdmin"),
        ("compute.firewalls.delete", RULE, "compute.securityAdmin"),
        ("container.pods.list", {"readiness": {}}, "container.developer"),
    ],
)
def test_a_permission_is_needed_only_by_the_key_that_uses_it(permission, keys, role):
    with Sim(missing_permissions=[permission]) as sim:
        assert found(sim, alone(readiness=False)) == []
        ((*_, text),) = found(sim, alone(**keys))
    assert f"lacks {permission}, " in text
    assert f"`roles/{role}`" in text


@pytest.mark.parametrize("kind", ["networkEndpointGroups", "instanceGroups"])
def test_a_network_needs_the_role_that_deletes_the_groups_in_it(kind):
    with Sim(missing_permissions=[f"compute.{kind}.delete"]) as sim:
        ((*_, text),) = found(sim, alone(create_network=True))
    assert "`roles/compute.loadBalancerAdmin`" in text


@pytest.mark.slow
def test_a_run_uses_no_permission_that_is_not_checked(monkeypatch):
    asked = []
    monkeypatch.setattr(Access, "has", lambda self, name, project=None: not asked.append(name))
    profile = {"name": "a", "zone": "us-east1-b", "create_network": True, "nat": True, **RULE}
    top = {"project": PROJECT, "leftovers": "delete", "timing": {"poll": "30s"}}
    wanted = load_spec({**top, "up": [profile]})
    with Sim(
        leftovers=[{"kinds": ["disk", "l4", "ingress", "legacy_l4"], "lookalikes": []}]
    ) as sim:
        assert found(sim, wanted) == []
        checked = set(asked)
        sim.up(wanted, readiness=True).wait()
        assert sim.down().wait().ok
    assert "compute.disks.delete" in asked[len(checked) :]
    assert set(asked) - checked == set()


@pytest.mark.parametrize(("choice", "status"), [("report", "passed"), ("delete", "failed")])
def test_looking_for_leftovers_is_optional_unless_they_are_to_be_deleted(choice, status):
    wanted = load_spec({"leftovers": choice, "up": [{"name": "a", "zone": "us-east1-b"}]})
    with Sim(missing_permissions=["compute.disks.list"]) as sim:
        assert any("roles/compute.viewer" in text for *_, text in found(sim, wanted, status))


def test_the_roles_for_the_default_cleanup_are_named_and_fail_nothing():
    with Sim(missing_permissions=["compute.disks.delete"]) as sim:
        assert found(sim, alone()) == []
        assert any(
            "roles/compute.storageAdmin" in text for *_, text in found(sim, alone(), "passed")
        )


def test_a_rule_in_a_shared_vpc_needs_its_role_on_the_host():
    with Sim(forbidden_projects=["host"]) as sim:
        ((*_, text),) = found(sim, alone(network="projects/host/global/networks/vpc", **RULE))
    assert text.endswith("`roles/compute.securityAdmin` on host.")


def test_the_right_to_use_the_nodes_account_is_looked_for_on_the_account_too():
    account = "nodes@ci-project.iam.gserviceaccount.com"
    with Sim() as sim:

        def not_on_the_project(reply):
            return {"permissions": [x for x in reply["permissions"] if "actAs" not in x]}

        sim.rewrite_replies("projects.testIamPermissions", not_on_the_project)
        assert found(sim, alone(service_account=account)) == []
        sim.rewrites.clear()
        sim.cloud.deny("iam.serviceAccounts.actAs")
        ((*_, text),) = found(sim, alone(service_account=account))
    assert f"lacks iam.serviceAccounts.actAs on {account}" in text


@pytest.mark.parametrize(
    ("scenario", "checks"),
    [
        ({"compute_forbidden": True}, ["machines", "network", "quota"]),
        ({"disabled_services": ["cloudresourcemanager.googleapis.com"]}, ["permissions"]),
        ({"quota": {"unreported": ["us-central1"]}}, ["quota"]),
        ({"missing_zones": ["us-central1-a"]}, ["machines", "quota"]),
        ({"faults": [{"call": "serverConfig.get", "kind": "garbage"}]}, ["version"]),
        ({"faults": [{"call": "networks.get", "kind": "hang"}]}, ["network"]),
    ],
)
def test_what_cannot_be_read_is_neither_passed_nor_failed(scenario, checks):
    with Sim(**scenario) as sim:
        assert found(sim, spec(retry_locations=[])) == []
        began, unread = sim.now, found(sim, spec(retry_locations=[]), "unchecked", timeout=8)
        assert [name for name, *_ in unread] == checks
        assert sim.now - began <= 8.01


@pytest.mark.parametrize(
    ("boskos", "status"),
    [
        ({}, "passed"),
        ({"type": "typo"}, "failed"),
        ({"url": f"{ENDPOINT}/boskos/typo"}, "failed"),
        ({"url": "http://127.0.0.1:2"}, "unchecked"),
    ],
)
def test_it_asks_boskos_only_for_its_count(boskos, status):
    with Sim() as sim:
        *_, asked, rest = sim.start(lambda w: examine(w, leased_spec(boskos), dict, 60)).wait()
        assert (asked.verdicts[0].status, rest.verdicts[0].status) == (status, "unchecked")
        assert {request.call for request in sim.cloud.requests} <= {"boskos.metric", "boskos.other"}


def test_the_text_fits_80_columns_tells_a_cause_once_and_keeps_foreign_text_as_text():
    nasty = "\x1b[31mno " + "::error::x " * 30 + "\n##[error]" + "y" * 200
    with Sim(**regional(SSD_TOTAL_GB=250)) as sim:
        sim.cloud.fault("networks.get", status=403, message=nasty)
        lines = list(report.lines(checks_of(sim, spec(version="1.37"))))
    text = "\n".join(lines)
    assert max(map(len, lines)) <= 80
    assert not [line for line in lines if line.lstrip().startswith("::")]
    assert "\x1b" not in text
    assert "##[" not in text
    assert lines.count("  FAILED       version: As for app in us-central1-a.") == 2
    assert "no forecast of stockouts" in lines[-1]


@pytest.mark.parametrize(
    ("keys", "check", "words"),
    [
        ({"cluster": {"initialClusterVersion": "1.12"}}, "version", "1.12 is sent as it is."),
        ({"location": "us-east4"}, "machines", "us-east4-a is down, and which zones"),
    ],
)
def test_what_may_fail_and_cannot_be_read_is_not_passed(keys, check, words):
    with Sim(zones={"us-east4-a": {"status": "DOWN"}}) as sim:
        ((name, _, message),) = found(sim, alone(**keys), "unchecked")
        assert (name, message.startswith(words)) == (check, True)
        assert sim.up(alone(**keys)).wait().state == "failed"
