#!/bin/bash
# Runs a command, passes signals on to it, and masks secrets in all that it prints: the lines of GPUPLAN_SECRETS, and
# the values of the variables that GPUPLAN_MASKED_VARIABLES names. A Spark image has bash, and may have nothing else.
set -u
shortest_masked_line=4
# With no command, it masks its input.
is_filter=false
(($# > 0)) || is_filter=true

values=()
add() {
  local line lines index
  mapfile -t lines <<<"$1"
  for line in "${lines[@]}"; do
    line=${line#"${line%%[![:space:]]*}"}
    line=${line%"${line##*[![:space:]]}"}
    ((${#line} >= (${#lines[@]} == 1 ? 1 : shortest_masked_line))) || continue
    # The longest come first, since one may contain another.
    for ((index = ${#values[@]}; index > 0; index--)); do
      ((${#values[index - 1]} < ${#line})) || break
      values[index]=${values[index - 1]}
    done
    values[index]=$line
  done
}

mask() {
  # The command's last words are wanted, and need not be UTF-8.
  trap '' INT TERM
  local LC_ALL=C line value
  while IFS= read -r line || [[ -n $line ]]; do
    for value in ${values[@]+"${values[@]}"}; do
      # A number in an event log must stay one.
      if [[ $is_filter == true && $value != *[!0-9]* ]]; then
        line=${line//"$value"/1}
      else
        line=${line//"$value"/***}
      fi
    done
    printf '%s\n' "$line"
    # kubelet rotates a long log, and keeps this.
    [[ $is_filter == true || $line != *'==> Benchmark:'* ]] ||
      printf '%s\n' "==> Benchmark:${line#*==> Benchmark:}" >>/dev/termination-log
  done
}

# As JSON spells it too.
add_spellings() {
  local escaped=${1//\\/\\\\}
  escaped=${escaped//\"/\\\"}
  add "$1"
  [[ $escaped == "$1" ]] || add "$escaped"
}

add_spellings "${GPUPLAN_SECRETS:-}"
for name in ${GPUPLAN_MASKED_VARIABLES:-}; do
  add_spellings "${!name:-}"
done
[[ $is_filter == false ]] || { mask; exit; }

exec 3> >(mask)
masker=$!
"$@" >&3 2>&1 3>&- &
job=$!
exec 3>&-
trap 'kill -TERM "$job"' INT TERM
# A signal cuts a wait short.
while true; do
  wait "$job"
  status=$?
  kill -0 "$job" 2>/dev/null || break
done
# What the command left running may keep the pipe open.
for _ in {1..100}; do
  kill -0 "$masker" 2>/dev/null || break
  sleep 0.1
done
exit "$status"
