"""Reads a cluster once, page by page, and keeps only what is wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from provisioner.health.checks import control_plane, pods, scope, workloads
from provisioner.health.checks.accelerators import accelerator_problems
from provisioner.health.checks.expectation import Expectation
from provisioner.health.checks.nodes import Node, node_problems, reserved_by
from provisioner.health.checks.problems import Outlook, Problem, Ref
from provisioner.health.client.kube import Json, Kube, has_condition
from provisioner.nested import dig

# Names resolve through DNS, and the API server reaches webhooks and logs through konnectivity.
_ESSENTIAL = {
    Ref("Deployment", "kube-dns", "kube-system"): "names will not resolve",
    Ref("Deployment", "coredns", "kube-system"): "names will not resolve",
    Ref("Deployment", "konnectivity-agent", "kube-system"): "webhooks will fail",
}
_AUTOPILOT_API = "/apis/auto.gke.io"


@dataclass
class Survey:
    """One reading of a cluster. It fills in as replies arrive, so a partial one is still useful."""

    kube: Kube
    expectation: Expectation
    # A crashing pod can be Ready at every poll, so restarts are compared between surveys.
    earlier_restarts: Mapping[Ref, int] = field(default_factory=dict)
    # This is called with each pod and workload, which the survey does not keep.
    visit: Callable[[Ref, Json], None] = lambda ref, document: None

    answered: bool = False
    problems: list[Problem] = field(default_factory=list)
    nodes: Sequence[Node] = ()
    restarts: dict[Ref, int] = field(default_factory=dict)
    warning: str | None = None
    _ignored: scope.Ignored = field(default_factory=scope.Ignored)
    # These namespaces have pods that the spec itself leaves without a node.
    _namespaces_pending_by_design: set[str] = field(default_factory=set)
    # The rest is about the pods of each workload, and is judged once that has been read too.
    _has_ready_pod: set[Ref | None] = field(default_factory=set)
    _has_excused_pod: set[Ref | None] = field(default_factory=set)
    _pending_essentials: dict[Ref, Json] = field(default_factory=dict)
    _failed_pods: dict[Ref, Problem] = field(default_factory=dict)
    _unhealthy_pods: dict[Ref | None, list[tuple[str, Problem]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def take(self) -> None:
        self.check_server()
        self.answered = True
        if self.problems:
            # A server that has lost etcd leaves other reads hanging, which would hide the cause.
            return
        if self.expectation.covers_nodes:
            self.check_nodes()
        if self.expectation.covers_nodes and not self.expectation.only_pools:
            self.problems += control_plane.service_account_problems(self.kube)
        if self.expectation.workloads:
            self.check_workloads()

    def check_server(self) -> None:
        if problem := control_plane.server_problem(self.kube):
            self.problems.append(problem)

    def check_nodes(self) -> None:
        found, ignored = (
            scope.read_nodes(self.kube, self.expectation),
            self.expectation.ignored_pools,
        )
        self.nodes = [node for node in found if node.pool not in ignored]
        self._ignored.nodes = [node for node in found if node.pool in ignored]
        if self.expectation.pools is None and self._is_idle_autopilot():
            self.expectation = replace(self.expectation, starts_empty=True)
        self.problems += node_problems(self.nodes, self.expectation)
        self.problems += accelerator_problems(self.nodes, self.expectation)
        if not (self.expectation.starts_empty or self.expectation.only_pools) and (
            keys := reserved_by(self.nodes, self.expectation)
        ):
            self.warning = f"every node is tainted, so a pod must tolerate {' or '.join(keys)}."

    def check_workloads(self) -> None:
        if self.expectation.only_pools:
            self._check_system_pods_of_nodes()
        else:
            self._check_namespaces()

    def _check_system_pods_of_nodes(self) -> None:
        """Workloads are not read, since their counts speak of the whole cluster."""
        staying = [node for node in self.nodes if not node.leaving]
        has_pods = set()
        try:
            for pod in scope.pods_on(self.kube, "kube-system", staying):
                has_pods.add(pods.node_name_of(pod))
                self._check_pod(pod)
        finally:
            self._report_pods_without_workload()
        # GKE gives each Linux node daemons, which may be created a moment after it is Ready.
        self.problems += [
            Problem(Ref("Node", node.name), "has no system pod yet")
            for node in staying
            if not (node.name in has_pods or node.unready)
            and node.labels.get("kubernetes.io/os") != "windows"
        ]

    def _report_pods_without_workload(self) -> None:
        self.problems += [problem for each in self._unhealthy_pods.values() for _, problem in each]
        self._unhealthy_pods.clear()

    def _check_namespaces(self) -> None:
        matched = 0
        for namespace in self.expectation.namespaces or (None,):
            try:
                found = self._check_pods(namespace) + self._check_controllers(namespace)
            finally:
                self._report_pods_without_workload()
            matched += found
            if namespace and not found:
                self.problems += control_plane.namespace_problems(self.kube, namespace)
        if self.expectation.selector and not matched:
            ref = Ref("Selector", self.expectation.selector)
            self.problems.append(Problem(ref, "matches no pod or workload"))
        self._check_essentials()
        if self.nodes and self.expectation.covers_nodes:
            self._check_system_pods_exist()
            # The control plane reaches aggregated APIs through agents in kube-system.
            if "kube-system" not in self._namespaces_pending_by_design:
                covers = self._expects_pods_in
                self.problems += control_plane.aggregated_api_problems(self.kube, covers)

    def _is_idle_autopilot(self) -> bool:
        # Autopilot makes nodes only for work. It has a prefix for them, and an API group.
        idle = all(n.name.startswith("gk3-") and (n.leaving or n.barriers) for n in self.nodes)
        return idle and self.kube.exists(_AUTOPILOT_API)

    def _check_essentials(self) -> None:
        """Wait for one pod of each as soon as there is a node for it, and until then warn."""
        down = {k: v for k, v in self._pending_essentials.items() if k not in self._has_ready_pod}
        due = [pod for pod in down.values() if pods.has_a_node_to_go_to(pod, self.nodes)]
        self.problems += map(pods.pod_problem, due)
        if not down:
            return
        pending = " and ".join(map(str, down))
        effects = " and ".join(dict.fromkeys(_ESSENTIAL[owner] for owner in down))
        self.warning = (
            f"there is no node yet for {pending}, so {effects} until a workload has brought one."
            " Install the first one in `setup`, or follow it with `provision wait`."
            if self.expectation.starts_empty
            else f"the spec's taints leave {pending} pending, so {effects} in the cluster until a"
            " taint is removed. An untainted pool avoids this."
        )

    def _check_system_pods_exist(self) -> None:
        # Other distributions may leave kube-system empty, but GKE's nodes always get daemons.
        on_gke = any(node.pool for node in self.nodes)
        if on_gke and not any(ref.namespace == "kube-system" for ref in self.restarts):
            self.problems.append(Problem(Ref("Namespace", "kube-system"), "has no pod yet"))

    def _expects_pods_in(self, namespace: str) -> bool:
        covered = self.expectation.namespaces or (namespace,)
        return namespace in covered and namespace not in self._namespaces_pending_by_design

    def _check_pods(self, namespace: str | None) -> int:
        count, judged = 0, {node.name for node in self.nodes}
        for pod in self.kube.items("pods", namespace, labelSelector=self.expectation.selector):
            count += not pod["metadata"].get("deletionTimestamp")
            # The pods of a deleted pool outlast its nodes, so a node that is not listed is ignored.
            node = pods.node_name_of(pod) if self.expectation.ignored_pools else None
            if node and node not in judged:
                self._ignored.add(pod, node)
            else:
                self._check_pod(pod)
        return count

    def _check_pod(self, pod: Json) -> None:
        ref = pods.ref_of("Pod", pod)
        self.visit(ref, pod)
        if pod["metadata"].get("deletionTimestamp"):
            return
        phase = dig(pod, "status", "phase")
        self.restarts[ref] = restarts = pods.restarts_of(pod)
        steady = restarts <= self.earlier_restarts.get(ref, restarts)
        owner = pods.owner_of(pod)
        if phase == "Succeeded":
            return
        if phase != "Failed" and steady and has_condition(pod, "Ready"):
            self._has_ready_pod.add(owner)
        elif phase == "Failed" and owner:
            # The owner replaces a failed pod, or else is reported itself.
            if owner.kind == "Job":
                self._failed_pods[owner] = pods.pod_problem(pod)
        elif pods.is_pending_by_design(pod, self.nodes, self.expectation):
            self._has_excused_pod.add(owner)
            self._namespaces_pending_by_design.add(ref.namespace)
            if owner in _ESSENTIAL:
                self._pending_essentials[owner] = pod
        elif pods.waits_for_gpu_driver(ref, self.expectation):
            self._has_excused_pod.add(owner)
        else:
            self._unhealthy_pods[owner].append((workloads.revision_of(pod), pods.pod_problem(pod)))

    def _check_controllers(self, namespace: str | None) -> int:
        count = 0
        for ref, workload in workloads.selected(self.kube, namespace, self.expectation.selector):
            count += 1
            self.visit(ref, workload)
            self._check_workload(ref, workload)
        return count

    def _check_workload(self, ref: Ref, workload: Json) -> None:
        revisions = {revision for revision, _ in self._unhealthy_pods.get(ref, ())}
        old = {
            each for each in revisions if workloads.is_superseded(self.kube, ref, workload, each)
        }
        unhealthy = self._unhealthy_pods.pop(ref, [])
        self.problems += [problem for revision, problem in unhealthy if revision not in old]
        explained = bool(revisions - old) or ref in self._has_excused_pod
        if ref.kind != "DaemonSet" and self._ignored.has_unready_pod_of(ref):
            # A workload that has no ready pod elsewhere serves nobody, so it is waited for.
            explained |= ref in self._has_ready_pod
        share = self._ignored.share_of(self.kube, ref, workload)
        if problem := workloads.workload_problem(
            ref, workload, pods_explain=explained, ignored=share
        ):
            if pod := self._failed_pods.get(ref):
                reason, literals = (
                    f"{problem.reason}: {pod.reason}",
                    problem.literals + pod.literals,
                )
                problem = replace(
                    problem, reason=reason, containers=pod.containers, literals=literals
                )
            self.problems.append(problem)
        # However broken an old pod is, the rollout may yet replace it.
        self.problems += [
            replace(pod, reason=f"{pod.reason}, in an old revision", outlook=Outlook.STARTING)
            for revision, pod in unhealthy
            if revision in old
        ]
