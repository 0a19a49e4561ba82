#!/bin/bash
# An empty file under STAMPS says that gpuplan wrote a destination, and with which content.
STAMPS=hdfs:/tmp/.gpuplan

# Takes SOURCE DESTINATION STAMP, any number of times. A destination is whole and right afterwards, or this fails.
copy_into_hdfs() {
  (($#)) || return 0
  # On a shared cluster, two steps may want the same copy at once.
  { flock 9 && copy_each "$@"; } 9>/tmp/gpuplan-hdfs.lock
}

copy_each() {
  while (($#)); do
    local source=$1 destination=hdfs:$2 stamp=$STAMPS/$3
    local own=${stamp%/*} state
    shift 3
    hadoop fs -ls -d "$stamp" "$destination" >/dev/null 2>&1 && continue
    state=$(presence "$destination") || return
    if [[ $state == present ]]; then
      state=$(presence "$own") || return
      if [[ $state == absent ]]; then
        echo "$destination exists, and gpuplan did not put it there: remove it, or choose another destination" >&2
        return 1
      fi
      state=$(presence "$stamp") || return
      [[ $state == absent ]] || continue
    fi
    echo "Copying $source to $destination"
    hadoop fs -mkdir -p "$own" "${destination%/*}/" &&
      hadoop fs -rm -r -f -skipTrash "$own/*" "$destination" >/dev/null &&
      hadoop fs -cp "$(literal_glob "$source")" "$own/draft" &&
      hadoop fs -mv "$own/draft" "$destination" &&
      hadoop fs -touchz "$stamp" || return
  done
}

# Prints `present` or `absent`, or fails. Hadoop exits with 1 for a missing path and for an outage alike.
presence() {
  if hadoop fs -ls -d "$1" >/dev/null 2>errors.txt; then
    echo present
  elif grep -q "^ls: .*': No such file or directory$" errors.txt; then
    echo absent
  else
    cat errors.txt >&2
    return 1
  fi
}

literal_glob() {
  # shellcheck disable=SC2001 # Parameter expansion has no back-references in bash 4.
  sed 's/[][{}*?\\]/\\&/g' <<<"$1"
}
