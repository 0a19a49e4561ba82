#!/bin/bash
# Keeps the cluster from ending until its jobs have succeeded, an apply releases it, or its time is up.

# A job is skipped for a failure that counts by itself, or by a gate, which leaves nothing to look into.
# Sets `is_needed`, unless a read fails or a job beside this step may still succeed.
judge_needs() {
  local need names verdict=false
  for need in "${NEEDS[@]}"; do
    names=$(list "${need%/*}") || return
    # This step came with one that was given up on, and may be unknown to the apply that would release it.
    ! has "$names" abandoned || exit 0
    if ! has "$names" "$OUTCOME"; then
      [[ $verdict == true ]] || verdict=
    elif ! has "$names" '(succeeded|skipped)\.json'; then
      verdict=true
    fi
  done
  is_needed=$verdict
}

is_needed=
while ((MOST_SECONDS == 0 || SECONDS < MOST_SECONDS)); do
  [[ -n $is_needed ]] || { judge_needs && [[ $is_needed == true ]] && echo "Holding the cluster."; }
  [[ $is_needed != false ]] && ! has "$(list "${RELEASE%/*}")" "${RELEASE##*/}" || exit 0
  sleep 5
done
