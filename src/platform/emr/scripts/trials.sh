#!/bin/bash
# Runs a search's trials, a few at a time. EMR would not take a step for each.

set -m
stop=
trap 'stop=signalled' INT TERM HUP

# Takes the attempt's name and its script. Nothing else would notice one that is killed while the step goes on.
# shellcheck disable=SC2329 # xargs calls it.
run_trial() {
  local names
  ((LAST_START == 0 || $(date +%s) < LAST_START)) || return 0
  persist aws s3 cp --only-show-errors "$2" "$1.sh" && bash "$1.sh" >"$1.txt" 2>&1 && return
  tail -n 20 "$1.txt"
  names=$(persist list "$JOB_RECORDS/$1") && ! has "$names" "$OUTCOME" || return 0
  echo '{"format_version": 1, "status": "interrupted", "reason": "its script ended without an outcome"}' >"$1.json"
  persist upload "$1.json" "$JOB_RECORDS/$1/interrupted.json"
  return 0
}

# Prints those of the trials' files that match, as ATTEMPT/FILE.
records() {
  local listing
  listing=$(aws s3 ls --recursive "$JOB_RECORDS/") || return
  awk -F / '{ print $(NF - 1) "/" $NF }' <<<"$listing" | grep -F -f attempts | grep -E "/($1)\$" || true
}

stay_busy
exec 8>"$(sign_of_life "$RECORDS")" && flock --wait 5 8
: >marker
printf '%s\n' "${TRIALS[@]}" | paste - - >trials
printf '%s/\n' "${AMONG[@]}" >attempts
# Those that were cancelled while the step waited are not even fetched.
persist records "$OUTCOME" | cut -d / -f 1 >ended

export -f run_trial persist upload list has
export JOB_RECORDS OUTCOME LAST_START=$((MOST_SECONDS ? $(date +%s) + MOST_SECONDS : 0))
awk 'FILENAME == "ended" { ended[$1]; next } !($1 in ended)' ended trials | tr '\t\n' '\0\0' >queue
[[ -z $stop ]] || exit 1
xargs -0 -r -n 2 -P "$PARALLEL" bash -c 'run_trial "$@"' bash <queue 8>&- &
pool=$!
[[ -n $stop ]] || wait "$pool"
if [[ -n $stop ]]; then
  kill -TERM -- "-$pool"
  while kill -0 -- "-$pool" 2>/dev/null; do sleep 0.2; done
  exit 1
fi

# The steps that wait for this one read it as they read an attempt. An earlier apply's trials count too.
found=$(persist records 'succeeded\.json|failed\.json|timed_out\.json|abandoned')
status=skipped
! has "$found" '.*/(failed|timed_out)\.json' || status=failed
! has "$found" '.*/succeeded\.json' || status=succeeded
! has "$found" '.*/abandoned' || persist upload marker "$RECORDS/abandoned"
persist upload marker "$RECORDS/$status.json"
[[ $status == succeeded ]]
