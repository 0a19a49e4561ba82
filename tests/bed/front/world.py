"""The accounts, the one lock that guards them and moto, and the clock that moves clusters on."""

import threading
import time
from typing import NoReturn

from .account import Account
from .emr import lifecycle
from .node.sandbox import Host

TICK_SECONDS = 0.05


class World:
    def __init__(self, host: Host) -> None:
        self.host = host
        # One lock for everything is also what makes S3's conditional writes atomic.
        self.lock = threading.Lock()
        self._accounts: dict[str, Account] = {}

    def account(self, account_id: str) -> Account:
        return self._accounts.setdefault(account_id, Account(account_id))

    def keep_time(self) -> NoReturn:
        while True:
            time.sleep(TICK_SECONDS)
            with self.lock:
                for account in self._accounts.values():
                    for cluster in account.clusters.values():
                        lifecycle.advance(cluster, account.settings)
