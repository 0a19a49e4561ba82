"""EMR's documented request rates: token buckets for each account and region."""

import time

from ..errors import AwsError

ALL_OPERATIONS = "*"
CAPACITY_AND_REFILL = {
    ALL_OPERATIONS: (25, 5.0),
    **dict.fromkeys(("DescribeCluster", "ListInstanceGroups"), (10, 1.0)),
    **dict.fromkeys(("DescribeStep", "ListSteps", "ListInstances"), (10, 0.5)),
    **dict.fromkeys(("RunJobFlow", "AddJobFlowSteps", "TerminateJobFlows"), (10, 0.5)),
    "ListClusters": (20, 0.5),
    **dict.fromkeys(("ModifyInstanceGroups", "AddTags"), (5, 0.5)),
    **dict.fromkeys(("AddInstanceGroups", "SetTerminationProtection"), (5, 0.2)),
}


class RateLimiter:
    def __init__(self) -> None:
        self._tokens_at: dict[tuple[str, str], tuple[float, float]] = {}

    def admit(self, region: str, operation: str) -> None:
        now = time.monotonic()
        remaining = {}
        for name in {ALL_OPERATIONS, operation} & CAPACITY_AND_REFILL.keys():
            capacity, refill = CAPACITY_AND_REFILL[name]
            tokens, then = self._tokens_at.get((region, name), (capacity, now))
            tokens = min(capacity, tokens + (now - then) * refill)
            if tokens < 1:
                raise AwsError("ThrottlingException", "Rate exceeded")
            remaining[region, name] = (tokens - 1, now)
        self._tokens_at |= remaining
