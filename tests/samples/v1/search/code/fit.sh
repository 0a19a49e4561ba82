#!/bin/sh
test "$1" -ge 0 && echo "{\"loss\": $1}" >"$GPUPLAN_OUTPUT/metrics.json"
