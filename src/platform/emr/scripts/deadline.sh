#!/bin/bash
# Arms max_runtime on the node itself, so that it holds with no client. EMR ends a cluster whose primary node is gone.
nohup sudo shutdown -h "+$MINUTES" </dev/null >/dev/null 2>&1 &
countdown=$!

# A node may ignore one shutdown, and anyone on it can cancel one.
watchdog="while :; do sleep 60; [ \$(date +%s) -lt $(($(date +%s) + MINUTES * 60)) ] || sudo shutdown -h now; done"
nohup bash -c "$watchdog" </dev/null >/dev/null 2>&1 &

# A reboot loses both, so systemd starts the watchdog again.
unit="[Service]
ExecStart=/bin/bash /etc/gpuplan-deadline.sh
Restart=always
[Install]
WantedBy=multi-user.target"
{
  sudo tee /etc/gpuplan-deadline.sh <<<"$watchdog" &&
    sudo tee /etc/systemd/system/gpuplan-deadline.service <<<"$unit" &&
    sudo systemctl enable gpuplan-deadline.service
} >/dev/null || echo "The deadline would not outlast a reboot of this node." >&2

# Under systemd, shutdown returns at once, and a failure must fail the launch. Older systems count down in the process.
for _ in {1..50}; do
  kill -0 "$countdown" 2>/dev/null || {
    wait "$countdown"
    exit
  }
  sleep 0.1
done
