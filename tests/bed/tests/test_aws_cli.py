"""`aws` is served by a fork of a process outside the node, and must not differ from a CLI that was started in place."""

import pytest

IN_PLACE = 'aws() { python3 -m awscli --endpoint-url "$GPUPLAN_BED_URL" "$@"; }'
ON_A_NODE = r"""
    cd "$(mktemp -d)"
    aws s3 mb s3://bucket
    printf 'a\r\n\377' | aws s3 cp - s3://bucket/ü
    aws s3 cp s3://bucket/ü - | od -An -tx1
    (umask 077; aws s3 cp --quiet s3://bucket/ü copy; stat -c '%a %U' copy)
    aws s3 cp --quiet s3://bucket/ü /etc/copy; echo "read-only $?"
    chmod 0 copy; aws s3 cp --quiet copy s3://bucket/copy; echo "unreadable $?"
    aws s3 cp /run s3://bucket/run --recursive; echo "hidden $?"
    aws s3 ls s3://absent; echo "refused $?"
    aws s3 absent 2>/dev/null; echo "misused $?"
    aws configure set output text
    AWS_DEFAULT_REGION=eu-west-1 aws ec2 describe-availability-zones --query 'AvailabilityZones[0].RegionName'
    aws s3 rb --force s3://bucket
"""


def run_step(bed, script):
    return bed.wait(bed.launch(script), "TERMINATED")["steps"][0]


def test_it_answers_as_one_started_in_place(bed):
    forked, in_place = (run_step(bed, script) for script in (ON_A_NODE, IN_PLACE + ON_A_NODE))
    assert " 61 0d 0a ff\n600 hadoop\nread-only 1\nunreadable 2\nhidden 255\n" in forked["stdout"]
    assert "\neu-west-1\n" in forked["stdout"]
    for fact in ("stdout", "stderr", "exit_code"):
        assert forked[fact] == in_place[fact]


@pytest.mark.parametrize(("signal", "status"), [("INT", 130), ("TERM", 143), ("KILL", 137)])
def test_a_signal_ends_it(bed, signal, status):
    # Opening a pipe waits for its reader, so the CLI is running when the signal comes. `cat` ends only with it.
    script = f"""
        set -m; mkfifo input output
        cat output >/dev/null &
        aws sts get-caller-identity --cli-input-json file://input >output &
        exec 3>input
        kill -{signal} $!; wait $!; echo $?; wait
    """
    assert run_step(bed, script)["stdout"] == f"{status}\n"
