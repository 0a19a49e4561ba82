#!/bin/bash
# Arms max_runtime on the node itself, so that it holds with no client. EMR ends a cluster whose primary node is gone.
nohup sudo shutdown -h "+$MINUTES" </dev/null >/dev/null 2>&1 &
countdown=$!

# Under systemd, shutdown returns at once, and a failure must fail the launch. Older systems count down in the process.
for _ in {1..50}; do
  kill -0 "$countdown" 2>/dev/null || {
    wait "$countdown"
    exit
  }
  sleep 0.1
done
