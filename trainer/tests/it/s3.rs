//! `s3://` input and output, against the test bed's S3.

use std::process::Command;

use crate::support::{Scratch, tier};

const OPTIONS: &str = "--label=late --objective=binary:logistic --rounds=2";

/// Makes a Parquet copy of `big.csv`, and uploads the folder.
const UPLOAD: &str = "
import boto3, pandas, pathlib, sys
pandas.read_csv('big.csv').to_parquet('big.parquet', row_group_size=50_000)
s3 = boto3.client('s3')
s3.create_bucket(Bucket=sys.argv[1])
for path in pathlib.Path().rglob('*'):
    if path.is_file():
        s3.upload_file(path, sys.argv[1], str(path))
";

const DOWNLOAD: &str = "import boto3; boto3.client('s3').download_file('trainer-input', 'out/p.csv', 'p.csv')";

#[test]
fn objects_folders_and_globs_read_as_local_files_do_and_results_are_written() {
    let (Some(url), Some(python)) = (tier("aws", "GPUPLAN_BED_URL"), tier("python", "GPUPLAN_BED_PYTHON")) else {
        return;
    };
    let mut scratch = Scratch::with_flights();
    let text = scratch.read("train.csv");
    // Long enough to take several requests.
    scratch.write("big.csv", text.clone() + &text.split_once('\n').unwrap().1.repeat(11));
    scratch.write("my+parts/site=a%3Ab/part-0.csv", &text);
    scratch.write("my+parts/site=c/part-0.csv", scratch.read("test.csv"));
    scratch.write("my+parts/_SUCCESS", "done");
    scratch.write("lake/t/month=1/part-0.csv", "x,late\n1,0\n2,1\n");
    scratch.write("lake/t/_delta_log/0.json", "{}");
    scratch.write("my+parts-other/part-0.csv", "not this");
    scratch.train(&format!("--data=train.csv {OPTIONS}"));
    let predictions = scratch.predict("--data=test.csv");

    scratch.env = vec![("AWS_ENDPOINT_URL", url), ("AWS_DEFAULT_REGION", "us-east-1".into())];
    scratch.refuses(&format!("--data=s3://trainer-input/big.csv {OPTIONS}"), &["no AWS credentials"]);
    scratch.env.extend([("AWS_ACCESS_KEY_ID", "test".into()), ("AWS_SECRET_ACCESS_KEY", "test".into())]);
    scratch.execute(Command::new(&python).args(["-c", UPLOAD, "trainer-input"])).succeeded();

    for data in ["big.csv", "big.parquet", "my+parts", "my+parts/", "my+parts/*", "my+parts/site=*/part-?.csv"] {
        let local = scratch.model(&format!("--data={data} {OPTIONS}"));
        assert!(scratch.model(&format!("--data=s3://trainer-input/{data} {OPTIONS} --workers=2")) == local, "{data}");
    }
    scratch
        .run("predict --model=s3://trainer-input/model.json --data=s3a://trainer-input/test.csv --out=s3.csv")
        .succeeded();
    assert!(scratch.read("s3.csv") == predictions);

    let saving = format!("--data=train.csv {OPTIONS} --checkpoint=s3://trainer-input/saved --checkpoint-every=0");
    scratch.run(&format!("train {saving} --model=s3://trainer-input/out/model.json")).succeeded();
    assert_eq!(scratch.train(&saving)["rounds_resumed"], 2);
    // With every column, the output takes an upload of several parts.
    let kept: String = text.lines().next().unwrap().split(',').map(|name| format!("--keep={name} ")).collect();
    let (remote, local) = (
        "--model=s3://trainer-input/out/model.json --out=s3://trainer-input/out/p.csv",
        scratch.predict(&format!("--data=big.csv {kept}")),
    );
    scratch.run(&format!("predict {remote} --data=s3://trainer-input/big.csv {kept} --workers=3")).succeeded();
    scratch.execute(Command::new(&python).args(["-c", DOWNLOAD])).succeeded();
    assert!(local.len() > 8 << 20 && scratch.read("p.csv") == local);

    scratch
        .run(&format!("train --data=absent.csv {OPTIONS} --model=s3://trainer-absent/model.json"))
        .failed_with(&["cannot write s3://trainer-absent/model.json"]);
    scratch.refuses(
        &format!("--data=s3://trainer-input/absent {OPTIONS}"),
        &["found no file at s3://trainer-input/absent"],
    );
    scratch.refuses(&format!("--data=s3://trainer-absent/a.csv {OPTIONS}"), &["cannot read s3://trainer-absent/a.csv"]);
    for data in ["lake/t", "lake/t/month=1", "lake/*/*/*.csv"] {
        scratch.refuses(&format!("--data=s3://trainer-input/{data} {OPTIONS}"), &["lake/t is a Delta table"]);
    }
}
