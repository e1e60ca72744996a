"""Serves a `FakeCluster` over real TLS on loopback."""

import base64
import datetime
import ipaddress
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from provisioner.health import Kube


def certificate_and_key():
    """A self-signed pair for 127.0.0.1, in PEM, that serves as CA, server and client alike."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(pem), private


def write_kubeconfig(path, cluster, user, context="test"):
    document = {
        "current-context": context,
        "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        "clusters": [{"name": context, "cluster": cluster}],
        "users": [{"name": context, "user": user}],
    }
    path.write_text(json.dumps(document))
    return path


class KubeServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, cluster, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        certificate, key = certificate_and_key()
        (folder / "server.pem").write_bytes(certificate + key)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "server.pem")
        self.tls.load_verify_locations(cadata=certificate.decode())
        self.cluster = cluster
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.ca_data, self.key_data = (base64.b64encode(pem).decode() for pem in (certificate, key))
        self.entry = {"server": self.url, "certificate-authority-data": self.ca_data}
        self.handshakes_to_drop = 0
        self.authorizations = []
        # While this is true, each reply's body comes a byte at a time and never ends.
        self.drips = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.drips = False
        self.shutdown()
        self.server_close()

    def connect(self, token=lambda *_: "dummy"):
        return Kube.connect(self.url, self.ca_data, token)

    def finish_request(self, request, address):
        if self.handshakes_to_drop:
            self.handshakes_to_drop -= 1
            return
        try:
            with self.tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, address)
        except OSError:
            # A client that distrusts the certificate hangs up.
            return


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        status, body = self.server.cluster.respond(self.path)
        self.send_response(status)
        self.send_header("Content-Length", str(10**6 if self.server.drips else len(body)))
        self.end_headers()
        if not self.server.drips:
            self.wfile.write(body)
        while self.server.drips:
            self.wfile.write(b" ")
            time.sleep(0.05)

    def log_message(self, *arguments):
        """Keeps the access log out of the tests' output."""
