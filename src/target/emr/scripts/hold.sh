#!/bin/bash
# Keeps the cluster from ending until its jobs have succeeded, an apply releases it, or its time is up.
all_exist "${NEEDS[@]}" && exit 0
echo "Holding the cluster."
while ((MOST_SECONDS == 0 || SECONDS < MOST_SECONDS)) && ! exists "$RELEASE"; do
  sleep 5
done
