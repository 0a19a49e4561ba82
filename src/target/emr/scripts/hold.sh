#!/bin/bash
# A cluster ends after its last step. For teardown = "on-success", this is that step: after a failure it stays until
# the next apply cancels it, or the deadline comes.
all_exist "${NEEDS[@]}" && exit 0
echo "A job did not succeed, so the cluster stays until its deadline."
sleep infinity
