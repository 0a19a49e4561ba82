"""The accounts, the one lock that guards them and moto, and the clock that moves clusters on."""

import threading
import time
from typing import NoReturn

from .account import Account
from .emr import lifecycle
from .node.sandbox import Host

TICK_SECONDS = 0.05
# Tests leave their clusters standing, so an account that nobody has asked about for a while is moved on less often.
UNWATCHED_SECONDS = 10
TICKS_WHILE_UNWATCHED = 40


class World:
    def __init__(self, host: Host) -> None:
        self.host = host
        # One lock for everything is also what makes S3's conditional writes atomic.
        self.lock = threading.Lock()
        self._accounts: dict[str, Account] = {}
        self._last_asked: dict[str, float] = {}

    def account(self, account_id: str) -> Account:
        self._last_asked[account_id] = time.monotonic()
        return self._accounts.setdefault(account_id, Account(account_id))

    def keep_time(self) -> NoReturn:
        tick = 0
        while True:
            tick += 1
            time.sleep(TICK_SECONDS)
            with self.lock:
                recently = time.monotonic() - UNWATCHED_SECONDS
                for account in self._accounts.values():
                    if self._last_asked[account.id] > recently or tick % TICKS_WHILE_UNWATCHED == 0:
                        for cluster in account.clusters.values():
                            lifecycle.advance(cluster, account.settings)
