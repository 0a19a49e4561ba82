"""Serves the webhooks, and schedules once a second, as Volcano does. It runs in the cluster's state folder."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import kueue, volcano
from .api import Api, Json, RefusedError

PORT = 8443
KUBECONFIG = Path("admin.conf").absolute()


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        body = json.dumps(review | {"response": {"uid": request["uid"]} | judge(request["object"])}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def judge(item: Json) -> Json:
    if item["kind"] == "PodGroup":
        try:
            volcano.validate_group(Api(KUBECONFIG), item)
        except RefusedError as error:
            return {"allowed": False, "status": {"message": str(error)}}
        return {"allowed": True}
    patch = volcano.mutate_queue(item) if item["kind"] == "Queue" else kueue.hold(item)
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}


def register(api: Api) -> None:
    def hook(name: str, groups: list[str], resources: list[str]) -> Json:
        authority = base64.b64encode(Path("ca.crt").read_bytes()).decode()
        return {
            "name": name,
            "clientConfig": {"url": f"https://127.0.0.1:{PORT}", "caBundle": authority},
            "rules": [{"apiGroups": groups, "apiVersions": ["*"], "operations": ["CREATE"], "resources": resources}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }

    labelled = {"objectSelector": {"matchExpressions": [{"key": kueue.LABEL, "operator": "Exists"}]}}
    hooks = [
        hook("admission.volcano.sh", ["scheduling.volcano.sh"], ["queues", "podgroups"]),
        hook("admission.kueue.x-k8s.io", ["", "batch"], ["pods", "jobs"]) | labelled,
    ]
    path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    api.call("POST", path, {"metadata": {"name": "queues"}, "webhooks": hooks})


def main() -> None:
    server, tls = ThreadingHTTPServer(("127.0.0.1", PORT), Webhook), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.crt", "server.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    api = Api(KUBECONFIG)
    register(api)
    default = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "default"}}
    api.call("POST", f"{volcano.GROUP}/queues", default | {"spec": {}})
    scheduler = volcano.Volcano(api)
    while True:
        try:
            scheduler.cycle()
            kueue.cycle(api)
        except RefusedError as error:
            print(error, flush=True)
        time.sleep(1)


main()
