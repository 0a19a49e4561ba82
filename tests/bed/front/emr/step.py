"""One step of a cluster."""

from .. import Json
from ..node.sandbox import Process
from .status import Status, new_id


class Step:
    def __init__(self, config: Json) -> None:
        self.id = new_id("s")
        self.config = config
        # The documentation names no default, so the bed takes the harshest.
        self.action_on_failure: str = config.get("ActionOnFailure", "TERMINATE_CLUSTER")
        self.status = Status("PENDING")
        self.process: Process | None = None
        self.failure_details: Json | None = None

    def is_active(self) -> bool:
        return self.status.state in ("PENDING", "RUNNING", "CANCEL_PENDING")

    def cancel(self, *, gently: bool) -> None:
        self.status.enter("CANCEL_PENDING")
        if self.process and gently:
            self.process.interrupt()
        elif self.process:
            self.process.kill()

    def end(self, state: str) -> None:
        self.status.enter(state, "EndDateTime")

    def describe(self) -> Json:
        jar_step = self.config["HadoopJarStep"]
        properties = {pair.get("Key", ""): pair.get("Value", "") for pair in jar_step.get("Properties", [])}
        failure = {"FailureDetails": self.failure_details} if self.failure_details else {}
        return {
            "Id": self.id,
            "Name": self.config["Name"],
            "Config": {"Args": []} | jar_step | {"Properties": properties},
            "ActionOnFailure": self.action_on_failure,
            "Status": self.status.describe() | failure,
        }
