import pytest

from provisioner.errors import Failure
from provisioner.gke.classification import advice, classify


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        (
            "Kubernetes Engine API is not enabled for this project.",
            "`gcloud services enable container.googleapis.com`",
        ),
        (
            "Compute Engine API has not been used in project ci before or it is disabled. Enable "
            "it by visiting https://console.developers.google.com/apis/api/compute.googleapis.com"
            "/overview?project=ci-7 then retry.",
            "`gcloud services enable compute.googleapis.com --project ci-7`",
        ),
        ('Required "container.clusters.delete" permission(s).', "roles/container.clusterAdmin"),
        (
            'Required "container.clusters.get" permission(s) for "projects/billing-kms".',
            "roles/container.clusterAdmin",
        ),
        ("Required 'compute.instanceGroupManagers.get' permission.", "roles/compute.viewer"),
        ("Google Compute Engine: Required 'compute.zones.get' permission.", "serviceAgent"),
        ("Google Compute Engine: Required 'compute.subnetworks.use' permission.", "networkUser"),
        ('The user does not have access to service account "n".', "roles/iam.serviceAccountUser"),
        ('Service account "n" does not exist.', "`service_account`"),
        ("Constraint constraints/compute.vmExternalIpAccess violated.", "private nodes"),
        ("Operation denied by org policy.", "organization policy administrator"),
        ("Request is prohibited by organization's policy.", "VPC Service Controls"),
        ("This API method requires billing to be enabled.", "gcloud billing projects link"),
        ("Request had invalid authentication credentials.", "application-default login"),
        ("Request had insufficient authentication scopes.", "`cloud-platform`"),
        ('Project "ci" not found.', "project's id"),
        ("Quota 'CPUS' exceeded. Limit: 8.0 in region r.", "Raise the CPUS quota"),
        ("Quota 'CPUS' exceeded. Limit: 8.0 in region r.", "`quota_location` to `retry_on`"),
        ("Quota 'ROUTES' exceeded. Limit: 8.0 globally.", "no other location would help"),
        ("Quota 'FIREWALLS' exceeded. Limit: 500.0 globally.", "`leftovers: delete`"),
        ("Quota 'SSD_TOTAL_GB' exceeded. Limit: 500.0 in region r.", "`leftovers: delete`"),
        ("Quota 'IN_USE_ADDRESSES' exceeded. Limit: 8.0 in region r.", "`leftovers: delete`"),
        ("Required 'compute.addresses.delete' permission.", "roles/compute.loadBalancerAdmin"),
        ("Only 0 nodes out of 3 have registered.", "`retry_on: [stockout, bringup]`"),
        ("[GCE_STOCKOUT]", "`retry_locations`"),
        ("[IP_SPACE_EXHAUSTED]", "smaller IP range"),
        ('Network "shared" does not exist.', "no other location helps"),
        ('Subnetwork "nodes" does not exist.', "its own `subnetwork`"),
        ('Master version "1.2.3" is unsupported.', "get-server-config"),
        ("Not all instances running in IGM after 35m. Current errors: .", "list-errors"),
        ("Specified reservation 'big' does not have available resources.", "`reservation: none`"),
        ("No available resources in specified reservations.", "for other machines"),
        ("Machine type e2-medium cannot be used with local SSDs.", "`machine_type`"),
        ("Confidential nodes are not supported on E2 machines.", "`machine_type`"),
        ("Machine type 'e2-medium' does not exist in zone us-east1-b.", "`machine_type`"),
    ],
)
def test_advice_names_the_remedy(message, remedy):
    assert remedy in advice(classify(message))


@pytest.mark.parametrize("error_class", ["invalid", "unknown", "custom", "not_found", "spec"])
def test_there_is_none_where_the_message_says_it_all(error_class):
    assert advice(Failure(error_class, "Cluster.name must be less than 40 characters.")) == ""


def test_a_machine_that_the_spec_chose_is_not_called_the_default():
    assert advice(classify("Machine type e2-standard-4 cannot be used with local SSDs.")) == ""


def test_a_bare_refusal_still_gets_a_place_to_start():
    assert "roles/container.clusterAdmin" in advice(classify("", http_status=403))
