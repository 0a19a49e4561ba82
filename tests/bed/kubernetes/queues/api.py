"""The API server as an administrator sees it, and amounts of resources."""

import http.client
import json
import re
import ssl
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Amounts = Counter[str]

UNITS = {"m": 1, "": 1000} | {
    prefix + binary: 1000 * base**power
    for power, prefixes in enumerate(["kK", "M", "G", "T"], 1)
    for prefix in prefixes
    for binary, base in [("", 1000), ("i", 1024)]
}


class RefusedError(Exception):
    """Objects change and go between a listing and a write, so this is usually no fault."""


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        self.token = re.findall(r'token: "(\w+)"', kubeconfig.read_text())[0]
        self.trust = ssl.create_default_context(cafile=kubeconfig.with_name("ca.crt"))
        self.trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.connection = http.client.HTTPSConnection("127.0.0.1", 6443, context=self.trust)

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content}
        try:
            self.connection.request(method, path, json.dumps(body) if body else None, headers)
            reply = self.connection.getresponse()
            answer: Json = json.load(reply)
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise RefusedError(error) from error
        if reply.status >= http.HTTPStatus.BAD_REQUEST:
            raise RefusedError(answer["message"])
        return answer

    def all(self, path: str) -> list[Json]:
        return list(self.call("GET", path)["items"])


def path_of(group: str, plural: str, item: Json) -> str:
    namespace = item["metadata"].get("namespace")
    return f"{group}{f'/namespaces/{namespace}' if namespace else ''}/{plural}/{item['metadata']['name']}"


def amounts(written: Json | None) -> Amounts:
    """In thousandths."""
    found = {name: re.findall(r"([\d.]+)(\w*)", str(amount))[0] for name, amount in (written or {}).items()}
    return Counter({name: round(float(number) * UNITS[unit]) for name, (number, unit) in found.items()})


def requests(pods: Iterable[Json]) -> Amounts:
    sizes = (container.get("resources", {}) for pod in pods for container in pod["spec"]["containers"])
    return sum((amounts(size.get("limits", {}) | size.get("requests", {})) for size in sizes), Counter())


def lacking(asked: Amounts, limit: Amounts) -> list[str]:
    """What a limit leaves out is not limited."""
    return [name for name, most in limit.items() if asked[name] > most]


def is_over(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")
