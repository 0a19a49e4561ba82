#!/bin/bash
# Tells Spark which GPUs its pod was given.
set -eo pipefail
addresses=$(nvidia-smi --query-gpu=index --format=csv,noheader | sed 's/.*/"&"/' | paste -sd , -)
echo "{\"name\": \"gpu\", \"addresses\": [$addresses]}"
