# shellcheck shell=bash disable=SC2034
# Where the bed's sources and installed parts are. Sourced by install, run and the scripts.

bed_source=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
bed_home=$(realpath -m "${GPUPLAN_BED_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/gpuplan/bed}")
bed_venv=$bed_home/venv
bed_nextest=$bed_home/nextest
bed_jdk=$bed_home/jdk
bed_jdk17=$bed_home/jdk17
bed_archive=$bed_home/archive
bed_hdfs=$bed_home/hdfs
bed_cuda=$bed_home/cuda
bed_new_ptxas=$bed_home/ptxas
bed_xgboost=$bed_home/xgboost
bed_torch=$bed_home/torch
bed_mlflow=$bed_home/mlflow
bed_wheels=$bed_home/wheels
bed_kubernetes=$bed_home/kubernetes
# Named by their sources, so that checkouts of different commits can share one home.
bed_jars=$bed_home/jars-$(cat "$bed_source"/{app,emrfs,hdfs}/bed/*.java | sha256sum | cut -c1-12)
bed_driver_sources=("$bed_source"/../../trainer/{src/cuda/kernels,tests/cuda/stand_in})
bed_driver=$bed_home/driver-$(cat "${bed_driver_sources[0]}"/* "${bed_driver_sources[1]}"/* "$bed_source"/nvml/* |
    sha256sum | cut -c1-12)
bed_images=$bed_home/images-$(cat "$bed_source"/kubernetes/images/{build,pack.sh,spark/*} | sha256sum | cut -c1-12)
# Volcano's own CRDs are not part of this repository.
bed_volcano_crds=$bed_source/../../../shared/testbed/kubernetes/crds
# Inside a run, tests and pods both reach the bed here.
bed_address=10.243.0.1

find_bwrap() {
    PATH=$bed_home/sandbox/bin:$PATH command -v bwrap
}

can_host_kubernetes() {
    [[ $EUID == 0 && $(uname -sm) == "Linux x86_64" && -w /sys/fs/cgroup/memory/tasks ]] &&
        hash ip openssl strip 2>/dev/null
}

find_spark_home() {
    echo "$bed_venv"/lib/python3*/site-packages/pyspark
}
