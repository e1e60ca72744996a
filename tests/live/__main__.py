"""A smoke test of a network, NAT, a firewall rule, leftovers, pools and, with BOSKOS_URL, a lease.

What it prints names no project, account or address. The full log goes to live.log.
"""

import argparse
import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import kubernetes
import tenacity

import provisioner
from provisioner.durations import parse_duration
from provisioner.gke.client import CallError
from provisioner.gke.compute import Compute, path_of
from provisioner.gke.google_transport import GoogleTransport
from provisioner.gke.resources import Address
from provisioner.gke.transport import ErrorReply
from provisioner.runs.operations import extend_runs
from provisioner.runs.workspace import Workspace
from tests.live.pools.probe import SMALL, Probe
from tests.live.pools.survey import Survey, emulator_defaults
from tests.live.unknowns import NOT_TRIED, Exchange, answers

HERE = Path(__file__).parent
LOG = Path("live.log")


@contextlib.contextmanager
def step(what):
    began = time.monotonic()
    print(f"{what} ...", flush=True)
    yield
    print(f"  ok after {time.monotonic() - began:.0f} s", flush=True)


def recording(exchanges):
    real_send = GoogleTransport.send

    def send(transport, call, resource, body, timeout):
        try:
            reply = real_send(transport, call, resource, body, timeout)
        except ErrorReply as error:
            exchanges.append(Exchange(time.time(), call, resource, error.status, {}))
            raise
        exchanges.append(Exchange(time.time(), call, resource, 200, reply))
        return reply

    return mock.patch.object(GoogleTransport, "send", send)


def provision(*arguments):
    with LOG.open("a") as log:
        command = [sys.executable, "-m", "provisioner", *map(str, arguments)]
        subprocess.run(command, stdout=log, stderr=log, check=True)


def start_workload(cluster):
    with cluster.api_client() as client:
        kubernetes.utils.create_from_yaml(client, str(HERE / "workload.yaml"))
        core = kubernetes.client.CoreV1Api(client)

        def started():
            pod = core.read_namespaced_pod("smoke", "default")
            service = core.read_namespaced_service("smoke", "default")
            return pod.status.phase == "Running" and service.status.load_balancer.ingress

        provisioner.eventually(started, timeout="10m")


def read_by_id(compute, cluster):
    networks = f"projects/{cluster.project}/global/networks"
    with contextlib.suppress(CallError):
        compute.get(f"{networks}/{compute.get(f'{networks}/{cluster.network}')['id']}")


def read_operations(gke, cluster, exchanges):
    """Read each operation again for its times: the product need not have seen it end."""
    for one in [one for one in exchanges if "operationType" in one.reply]:
        with contextlib.suppress(CallError):
            if one.call in ("compute.post", "compute.delete"):
                Compute(gke).get(path_of(one.reply["selfLink"]))
            elif one.call.startswith("clusters."):
                at = Address(cluster.project, one.resource.split("/")[3], cluster.name)
                gke.operation(at, one.reply["name"])


def use_a_network(workload, exchanges):
    """Return the leftovers that `down` found."""
    workspace = Workspace()
    compute = Compute(gke := workspace.world.gke(poll=1))
    with step("Up, with a network, NAT and a rule"):
        run = provisioner.up(HERE / "spec.yaml")
    (cluster,) = run.clusters
    try:
        with step("Wait, kubeconfig and extend"):
            provision("kubeconfig", "--run-id", run.id)
            provision("wait", "--kubeconfig", run.kubeconfig)
            list(extend_runs(workspace, run.id, 600))
        with step("A janitor's search of the project, which deletes nothing"):
            provision("janitor", "--scan", cluster.project, "--dry-run")
        if workload:
            with step("A pod with a disk, behind a load balancer"):
                start_workload(cluster)
        read_by_id(compute, cluster)
        compute.list(f"projects/{cluster.project}/global/firewalls")
    finally:
        with step("Down, with leftovers"):
            cleanup = provisioner.down(run.id)
    read_operations(gke, cluster, exchanges)
    with step("The network and the disk have gone"):
        assert compute.get(f"projects/{cluster.project}/global/networks/{cluster.network}") is None
        assert {one.state for one in cleanup.leftovers if one.kind == "disks"} == {"deleted"}
    return cleanup.leftovers


def use_pools(survey, zone, scarce):
    """The questions' pools are in no ledger, but they go with this cluster, which is in one."""
    profile = {"name": "pools", "location": zone, "machine_type": SMALL, "num_nodes": 1}
    profile |= {"disk_size_gb": 50, "create_network": True}
    poll = parse_duration(os.environ.get("POLL", "5s"))
    workspace = Workspace()
    gke = workspace.world.gke(poll=poll)
    with step("Up, for the questions about pools"):
        run = provisioner.up({"ttl": "6h", "timing": {"poll": poll}, "up": [profile]})
    try:
        (cluster,) = run.clusters
        at = Address(cluster.project, cluster.location, cluster.name)

        # GKE may restart a zonal control plane as its pools change.
        @tenacity.retry(
            stop=tenacity.stop_after_delay(120 * poll), wait=tenacity.wait_fixed(poll), reraise=True
        )
        def read_nodes():
            with cluster.api_client() as client:
                listed = kubernetes.client.CoreV1Api(client).list_node(_request_timeout=30)
                return client.sanitize_for_serialization(listed.items)

        with step("Pools that are created, changed and deleted"):
            survey.ask(Probe(gke, workspace.runtime, at, read_nodes, poll), scarce)
    finally:
        with step("Down, with any pools that are left"):
            provisioner.down(run.id, timeout="90m")


def use_a_lease(url):
    profile = {"name": "smoke", "location": "us-central1-b", "machine_type": "e2-standard-2"}
    profile |= {"num_nodes": 1, "disk_size_gb": 50}
    boskos = {"url": url, "type": os.environ.get("BOSKOS_TYPE", "gke-project")}
    spec = {"boskos": boskos, "ttl": "2h", "timing": {"poll": "${POLL:-5s}"}, "up": [profile]}
    with step("A cluster in a leased project"), provisioner.clusters(spec) as run:
        provisioner.wait(run.clusters[0])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.live", description=__doc__)
    parser.add_argument("--no-workload", action="store_true", help="start no pod or load balancer")
    parser.add_argument("--only", choices=("network", "pools"), help="run just this part")
    parser.add_argument("--zone", default="us-central1-b", help="where to ask about pools")
    parser.add_argument(
        "--scarce",
        metavar="MACHINE",
        help="a machine type that the zone is likely to be out of, for the questions about"
        " stockouts. They take up to two hours, and the machine is billed if it is there",
    )
    options, exchanges, leftovers, failed = parser.parse_args(), [], None, False
    logging.basicConfig(filename=LOG, level=logging.INFO, format="%(asctime)s %(message)s")
    # A cancelled CI job must reach the `finally` clauses that delete its clusters.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    survey = Survey()
    try:
        if options.only != "pools":
            with recording(exchanges):
                leftovers = use_a_network(not options.no_workload, exchanges)
        if options.only != "network":
            use_pools(survey, options.zone, options.scarce)
        if not options.only and (url := os.environ.get("BOSKOS_URL")):
            use_a_lease(url)
    except Exception as error:
        logging.exception("The smoke test failed.")
        print(f"  failed with {getattr(error, 'error_class', type(error).__name__)}: see {LOG}")
        failed = True
    where = "another endpoint than Google's" if os.environ.get("PROVISION_ENDPOINT") else "GKE"
    if options.only != "pools":
        print(f"\nSeen on {where}:")
        for question, answer in answers(exchanges, leftovers):
            print(f"  {question}: {answer}")
    if survey.answers or survey.stopped:
        lines = survey.lines(emulator_defaults(options.zone, options.scarce))
        print(f"\nPools on {where} [and by default on the emulator]:", *lines, sep="\n  ")
    print("\nNot tried:", *NOT_TRIED, sep="\n  ")
    return failed or survey.failed


if __name__ == "__main__":
    sys.exit(main())
