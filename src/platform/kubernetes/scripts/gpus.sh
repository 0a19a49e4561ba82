#!/bin/bash
# Tells Spark which GPUs its pod was given.
set -eo pipefail
# GKE mounts the driver here, and leaves the paths to the image.
export PATH=/usr/local/nvidia/bin:$PATH LD_LIBRARY_PATH=/usr/local/nvidia/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
addresses=$(nvidia-smi --query-gpu=index --format=csv,noheader | sed 's/.*/"&"/' | paste -sd , -)
echo "{\"name\": \"gpu\", \"addresses\": [$addresses]}"
