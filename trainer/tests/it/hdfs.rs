//! `webhdfs://` and `hdfs:` input and output, against the test bed's HDFS.

use std::process::Command;

use crate::support::{Scratch, tier};

const OPTIONS: &str = "--label=late --objective=binary:logistic --rounds=2";

/// Makes a Parquet copy of `big.csv`, and uploads the folder.
const UPLOAD: &str = "
import pandas, pathlib, requests, sys, urllib.parse
pandas.read_csv('big.csv').to_parquet('big.parquet', row_group_size=50_000)
for path in pathlib.Path().rglob('*'):
    if path.is_file():
        url = f'{sys.argv[1]}/{urllib.parse.quote(str(path))}?op=CREATE&user.name=root'
        requests.put(requests.put(url, allow_redirects=False).headers['Location'], path.read_bytes()).raise_for_status()
";

const DOWNLOAD: &str = "import requests, sys; sys.stdout.buffer.write(requests.get(sys.argv[1]).content)";

#[test]
fn files_folders_and_globs_read_as_local_ones_do_and_results_are_written() {
    let (Some(start), Some(python)) = (tier("webhdfs", "GPUPLAN_BED_HDFS"), tier("python", "GPUPLAN_BED_PYTHON"))
    else {
        return;
    };
    let hdfs = String::from_utf8(Command::new(start).output().unwrap().stdout).unwrap().trim().to_owned();
    let (http, root) = (hdfs.replace("webhdfs://", "http://"), format!("{hdfs}/trainer"));
    let mut scratch = Scratch::with_flights();
    let text = scratch.read("train.csv");
    // Long enough to take several requests.
    scratch.write("big.csv", text.clone() + &text.split_once('\n').unwrap().1.repeat(11));
    scratch.write("parts/site=a b+c/part-0.csv", &text);
    scratch.write("parts/site=c/part-0.csv", scratch.read("test.csv"));
    scratch.write("parts/_SUCCESS", "done");
    scratch.write("lake/t/month=1/part-0.csv", "x,late\n1,0\n2,1\n");
    scratch.write("lake/t/_delta_log/0.json", "{}");
    scratch.write("parts-other/part-0.csv", "not this");
    scratch.execute(Command::new(&python).args(["-c", UPLOAD, &format!("{http}/webhdfs/v1/trainer")])).succeeded();

    scratch.env = vec![("HADOOP_USER_NAME", "alice".into()), ("GPUPLAN_WEBHDFS", http.clone())];
    for (prefix, data) in [
        (&root[..], "big.csv"),
        (&root, "big.parquet"),
        (&root, "parts"),
        (&root, "parts/"),
        ("hdfs:/trainer", "parts/*"),
        ("hdfs:///trainer", "parts/**/*.csv"),
        ("hdfs://cluster:8020/trainer", "parts/site=*/part-?.csv"),
    ] {
        let local = scratch.model(&format!("--data={data} {OPTIONS}"));
        assert!(scratch.model(&format!("--data={prefix}/{data} {OPTIONS} --workers=2")) == local, "{data}");
    }

    // The second model replaces the first.
    for data in ["test.csv", "train.csv"] {
        scratch.run(&format!("train --data={data} {OPTIONS} --model={root}/out/model.json")).succeeded();
    }
    scratch.run(&format!("predict --model={root}/out/model.json --data=test.csv --out={root}/out/p.csv")).succeeded();
    scratch.train(&format!("--data=train.csv {OPTIONS}"));
    let predictions = scratch.predict("--data=test.csv");
    let url = format!("{http}/webhdfs/v1/trainer/out/p.csv?op=OPEN");
    assert!(scratch.execute(Command::new(&python).args(["-c", DOWNLOAD, &url])).succeeded().stdout == predictions);
    let status = format!("{http}/webhdfs/v1/trainer/out?op=LISTSTATUS");
    let listing = scratch.execute(Command::new(&python).args(["-c", DOWNLOAD, &status])).succeeded().stdout;
    assert_eq!([r#""owner":"alice""#, "pathSuffix"].map(|field| listing.matches(field).count()), [2, 2], "{listing}");

    let saving = format!("--data=train.csv {OPTIONS} --checkpoint={root}/saved --checkpoint-every=0");
    assert_eq!([0; 2].map(|_| scratch.train(&saving)["rounds_resumed"].clone()), [0, 2]);

    scratch.refuses(&format!("--data={root}/absent {OPTIONS}"), &["found no file at"]);
    scratch.run(&format!("train --data=train.csv {OPTIONS} --model={root}/parts")).failed_with(&["it is a folder"]);
    let under_a_file = format!("train --data=train.csv {OPTIONS} --model={root}/big.csv/model.json");
    scratch.run(&under_a_file).failed_with(&["cannot write", "HDFS refused"]);
    for data in ["lake/t", "lake/t/month=1", "lake/*/*/*.csv"] {
        scratch.refuses(&format!("--data={root}/{data} {OPTIONS}"), &["lake/t is a Delta table"]);
    }
}
