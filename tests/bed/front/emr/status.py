"""The state, reason and timeline that clusters, instance groups and steps all have."""

import random
import string
import time

from .. import Json


def new_id(prefix: str) -> str:
    return prefix + "-" + "".join(random.choices(string.ascii_uppercase + string.digits, k=13))


class Status:
    def __init__(self, state: str) -> None:
        self.state = state
        self.reason: Json = {}
        self.since = self.created = time.time()
        self._timeline = {"CreationDateTime": self.created}
        self.backdate_seconds: float = 0

    def enter(self, state: str, milestone: str | None = None) -> None:
        if state != self.state:
            self.state, self.since = state, time.time()
        if milestone:
            self._timeline.setdefault(milestone, time.time())

    def older_than(self, seconds: float) -> bool:
        return time.time() - self.since >= seconds

    def describe(self) -> Json:
        timeline = {
            milestone: moment if milestone == "EndDateTime" else moment - self.backdate_seconds
            for milestone, moment in self._timeline.items()
        }
        return {"State": self.state, "StateChangeReason": self.reason, "Timeline": timeline}
