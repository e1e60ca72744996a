import pytest

from tests.spec.writing import faults, one, profile

OWN = "create_network: true"
ENDPOINT_SUBNET = {
    "controlPlaneEndpointsConfig": {"ipEndpointsConfig": {"privateEndpointSubnetwork": "a"}}
}


def rule(allow="tcp:80", source="10.0.0.0/8"):
    return f"firewall: [{{allow: [{allow}], source_ranges: [{source}]}}]"


def test_a_rule_is_read_in_any_usual_spelling():
    (read,) = profile(
        "firewall: {allow: 'TCP:080, udp:7000-8000,icmp', source-ranges: [Control_Plane, 1.2.3.4]}"
    ).firewall
    assert read.allow == ("tcp:80", "udp:7000-8000", "icmp")
    assert read.source_ranges == ("control-plane", "1.2.3.4/32")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["firewall: [{allow: [tcp:80]}]"], "firewall[0]: source_ranges is missing"),
        ([rule(source="")], "source_ranges: is empty"),
        ([rule(source="anywhere")], "is not control-plane or an IPv4 range"),
        ([rule(source="10.0.0.1/8")], "has bits set beyond its prefix"),
        ([rule(source="10.0.0.0/33")], "is not an IPv4 range"),
        ([rule("8443")], "does not start with a protocol"),
        ([rule("tcp:65536")], "has no valid port"),
        ([rule("tcp:90-80")], "has no valid port"),
        ([rule("tcp:http")], "has no valid port"),
        ([rule("icmp:8")], "icmp has none"),
        (["nat: true"], "nat: needs create_network: true"),
        ([OWN, "network: ci"], "cannot be used with an existing network"),
        ([OWN, "subnetwork: ci"], "cannot be used with an existing subnetwork"),
        ([OWN, "cluster: {network: ci}"], "cluster.network cannot be set"),
        (
            [OWN, f"cluster: {ENDPOINT_SUBNET}"],
            "ipEndpointsConfig.privateEndpointSubnetwork cannot be set",
        ),
        ([OWN, "pod_range: pods"], "which a new network lacks"),
        ([OWN, "pod_range: /9"], "The largest size is /10"),
        ([OWN, "pod_range: 10.4.0.0/14", "count: 2"], "more than one cluster"),
        ([OWN, "master_range: 172.16.0.0/28", "retry_locations: us-east1-b"], "or remove it"),
        (["create_subnetwork: /26", rule(source="control-plane")], "Give master_range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_one_fault(lines, words):
    (fault,) = faults(one(*lines))
    assert words in fault


def test_each_location_may_fix_a_range_of_its_own():
    elsewhere = "retry_locations: {zone: us-east1-b, master_range: 172.16.0.16/28}"
    assert len(profile(OWN, "master_range: 172.16.0.0/28", elsewhere).places) == 2
