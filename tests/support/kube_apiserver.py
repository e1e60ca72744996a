"""A real etcd, kube-apiserver, scheduler and a few controllers on loopback. No kubelet runs."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from provisioner.health import eventually
from tests.support.kube_server import certificate_and_key, write_kubeconfig

CONTROLLERS = "serviceaccount,deployment,replicaset,statefulset,daemonset,disruption"
TOKENS = "dummy,admin,1,system:masters\nstranger,stranger,2\n"


@dataclass(frozen=True)
class ApiServer:
    programs: Path
    endpoint: str
    ca_file: Path
    kubeconfig: Path
    # By the name of the program.
    processes: dict

    def kubectl(self, *arguments, kubeconfig=None, input=None, check=True):
        command = [self.programs / "kubectl", f"--kubeconfig={kubeconfig or self.kubeconfig}"]
        command += [f"--cache-dir={self.kubeconfig.parent}", "--request-timeout=30s", *arguments]
        done = subprocess.run(command, input=input, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def create(self, *objects):
        for each in objects:
            self.kubectl("create", "--filename=-", input=json.dumps({"apiVersion": "v1", **each}))
            if each["kind"] == "Pod":
                # A pod's status is dropped on create, as it is the kubelet's to write.
                name, namespace = each["metadata"]["name"], each["metadata"]["namespace"]
                status = json.dumps({"status": each["status"]})
                options = "--subresource=status", "--type=merge", f"--patch={status}"
                self.kubectl("patch", "pod", name, f"--namespace={namespace}", *options)


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


@contextmanager
def real_api_server(programs, folder):
    port, *etcd_ports = free_ports(3)
    etcd, peers = (f"http://127.0.0.1:{each}" for each in etcd_ports)
    certificate, key, tokens = folder / "tls.crt", folder / "tls.key", folder / "tokens.csv"
    for path, content in zip((certificate, key), certificate_and_key(), strict=True):
        path.write_bytes(content)
    tokens.write_text(TOKENS)
    entry = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
    kubeconfig = write_kubeconfig(folder / "kubeconfig", entry, {"token": "dummy"})
    server = ApiServer(programs, f"127.0.0.1:{port}", certificate, kubeconfig, started := {})

    with ExitStack() as stack:

        def start(program, flags):
            command = [programs / program, *(f"--{name}={value}" for name, value in flags.items())]
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            started[program] = stack.enter_context(
                subprocess.Popen(command, stdout=log, stderr=log)
            )
            stack.callback(started[program].kill)

        def answer(path):
            for program, process in started.items():
                assert process.poll() is None, (folder / f"{program}.log").read_text()[-2000:]
            return server.kubectl("get", f"--raw={path}", check=False)

        start(
            "etcd",
            {
                "data-dir": folder / "etcd",
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peers,
                "unsafe-no-fsync": "true",
            },
        )
        start(
            "kube-apiserver",
            {
                "etcd-servers": etcd,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "secure-port": port,
                "tls-cert-file": certificate,
                "tls-private-key-file": key,
                "token-auth-file": tokens,
                "authorization-mode": "RBAC",
                "service-account-issuer": "https://issuer.test",
                "service-account-key-file": certificate,
                "service-account-signing-key-file": key,
                "service-cluster-ip-range": "10.0.0.0/24",
                "endpoint-reconciler-type": "none",
                "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            },
        )
        eventually(lambda: answer("/readyz"), "ok", timeout="2m", poll=0.25)
        start(
            "kube-controller-manager",
            {
                "kubeconfig": kubeconfig,
                "controllers": CONTROLLERS,
                "leader-elect": "false",
                "secure-port": 0,
            },
        )
        start(
            "kube-scheduler", {"kubeconfig": kubeconfig, "leader-elect": "false", "secure-port": 0}
        )
        eventually(lambda: answer("/api/v1/namespaces/default/serviceaccounts/default"), poll=0.25)
        yield server
