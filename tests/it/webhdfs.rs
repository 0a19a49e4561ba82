//! Sources, destinations and published results in a real HDFS.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::local::TRAIN;
use crate::mistakes::check;
use crate::support::{Bed, Project, Ran, TlsFront, eventually, tier};

const HEAD: &str = "version = 1\nname = 'files'\n";

/// A folder of a test's own, in the shared HDFS.
struct Hdfs {
    server: String,
    folder: String,
}

impl Hdfs {
    fn new() -> Option<Self> {
        let started = Ran::from(Command::new(tier("webhdfs", "GPUPLAN_BED_HDFS")?).output().unwrap()).exits(0);
        Some(Self { server: started.stdout.trim().to_owned(), folder: format!("test-{}", fastrand::u64(..)) })
    }

    fn uri(&self, path: &str) -> String {
        format!("{}/{}/{path}", self.server, self.folder)
    }

    fn http(&self) -> String {
        self.server.replace("webhdfs", "http")
    }

    /// A request behind gpuplan's back.
    #[track_caller]
    fn call(&self, method: Method, path: &str, query: &str, body: &str) -> Vec<u8> {
        let path = utf8_percent_encode(path, NON_ALPHANUMERIC).to_string().replace("%2F", "/");
        let url = format!("{}/webhdfs/v1/{}/{path}?user.name=other&op={query}", self.http(), self.folder);
        let request = reqwest::Client::new().request(method, url).body(body.to_owned());
        let exchange = async { request.send().await?.error_for_status()?.bytes().await };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(exchange).unwrap().into()
    }

    fn write(&self, path: &str, text: &str) {
        self.call(Method::PUT, path, "CREATE&overwrite=true", text);
    }

    #[track_caller]
    fn read(&self, path: &str) -> Vec<u8> {
        self.call(Method::GET, path, "OPEN", "")
    }

    /// The status of every file below `folder`, hidden ones too.
    fn files(&self, folder: &str) -> BTreeMap<String, Value> {
        let listing: Value = serde_json::from_slice(&self.call(Method::GET, folder, "LISTSTATUS", "")).unwrap();
        let mut files = BTreeMap::new();
        for status in listing["FileStatuses"]["FileStatus"].as_array().unwrap() {
            let name = status["pathSuffix"].as_str().unwrap();
            if status["type"] == "DIRECTORY" {
                let inner = self.files(&format!("{folder}/{name}"));
                files.extend(inner.into_iter().map(|(path, status)| (format!("{name}/{path}"), status)));
            } else {
                files.insert(name.to_owned(), status.clone());
            }
        }
        files
    }

    fn names(&self, folder: &str) -> Vec<String> {
        self.files(folder).into_keys().collect()
    }
}

fn uploading_to(destination: &str) -> Project {
    let project = Project::new(&format!("{HEAD}artifacts.data = {{ source = 'data', destination = '{destination}' }}"));
    project.write("data/a.csv", "a");
    project.with_env("HADOOP_USER_NAME", "ada")
}

#[test]
fn a_live_plan_looks_into_a_table() {
    let Some(hdfs) = Hdfs::new() else { return };
    // Of several blocks, so that a range is asked for.
    let rows = String::from_iter((0..200_000).map(|row| format!("{row},{}\n", row % 7)));
    hdfs.write("rows/part-0.csv", &format!("x,size\n{rows}"));
    let job = format!("jobs.fit = {{ kind = 'train', data = '{}', label = 'sise' }}", hdfs.uri("rows"));
    let project = Project::new(&[HEAD, &job].concat());
    project.run("plan").exits(1).says("did you mean `size`?");
    project.set("jobs/fit/label", "'size'");
    assert_eq!(project.plan()["unchecked"], json!([]));
}

#[test]
fn files_arrive_whole_under_their_own_names() {
    let Some(hdfs) = Hdfs::new() else { return };
    let project = uploading_to(&hdfs.uri("data"));
    let mut large = vec![0; (3 << 20) + 5];
    fastrand::fill(&mut large);
    project.write("data/large.bin", &large);
    project.write("data/empty", "");
    let awkward = ["a b", "a+b", "100%", "a%20b", "größe 模型", "a;b=c&d", "a#b?c", "[a]{b}*", "it's \"a\\b\""];
    let mut expected = vec!["a.csv".to_owned(), "empty".to_owned(), "large.bin".to_owned()];
    for name in awkward {
        expected.push(format!("{name}/{name}"));
        project.write(&format!("data/{name}/{name}"), name);
    }
    expected.sort();
    project.apply();

    let files = hdfs.files("data");
    assert_eq!(hdfs.names("data"), expected);
    for (path, status) in &files {
        let length = project.path("data").join(path).metadata().unwrap().len();
        assert_eq!((&status["length"], &status["owner"]), (&json!(length), &json!("ada")), "{path}");
    }
    assert!(hdfs.read("data/large.bin") == large);
    project.assert_settled();

    for name in awkward {
        std::fs::remove_dir_all(project.path("data").join(name)).unwrap();
    }
    project.apply();
    assert_eq!(hdfs.names("data"), ["a.csv", "empty", "large.bin"]);
}

#[test]
fn a_destination_is_kept_in_step_and_others_files_are_left_alone() {
    let Some(hdfs) = Hdfs::new() else { return };
    let project = uploading_to(&hdfs.uri("data"));
    for name in ["kept", "dropped", "adopted"] {
        project.write(&format!("data/{name}"), name);
    }
    hdfs.write("data/theirs", "theirs");
    project.apply();
    let id_of_kept = || hdfs.files("data")["kept"]["fileId"].as_u64().unwrap();
    let first_id = id_of_kept();

    hdfs.write("data/a.csv", "b");
    hdfs.write("data/adopted", "adopted");
    for name in ["dropped", "adopted"] {
        std::fs::remove_file(project.path("data").join(name)).unwrap();
    }
    project.apply().says("upload 1 file, 1 B; overwrite 1 file; delete 1 file that the source no longer has");
    assert_eq!(hdfs.names("data"), ["a.csv", "adopted", "kept", "theirs"]);
    assert_eq!(hdfs.read("data/a.csv"), b"a");
    project.assert_settled();

    // As after an upload that was killed before it wrote its receipt.
    std::fs::remove_dir_all(project.path(".gpuplan/files/receipts")).unwrap();
    project.apply();
    assert_eq!(id_of_kept(), first_id);
}

#[test]
fn an_upload_that_is_cut_short_leaves_the_old_file_in_place() {
    let Some(hdfs) = Hdfs::new() else { return };
    let project = uploading_to(&hdfs.uri("data"));
    project.apply();
    // Sparse, and far more than is sent before the signal.
    std::fs::File::create(project.path("data/a.csv")).unwrap().set_len(1 << 30).unwrap();
    let cut_short = |signal| {
        let apply = project.spawn("apply --yes");
        eventually("the upload is under way", || hdfs.names("data").len() > 1);
        Ran::after_signal(apply, signal);
        assert_eq!(hdfs.read("data/a.csv"), b"a");
        hdfs.names("data")
    };
    assert_eq!(cut_short(Signal::INT), ["a.csv"]);
    assert!(cut_short(Signal::KILL)[0].starts_with(".gpuplan-draft-"));

    project.write("data/a.csv", "a");
    project.assert_settled();
    project.write("data/a.csv", "b");
    project.apply();
    assert_eq!(hdfs.names("data"), ["a.csv"]);
}

#[test]
fn what_hdfs_cannot_hold_is_named() {
    let Some(hdfs) = Hdfs::new() else { return };
    let project = uploading_to(&hdfs.uri("data"));
    project.write("data/12:00.csv", "a");
    project.run("apply --yes").exits(1).says("12:00.csv: HDFS allows no `:`");

    hdfs.write("folder/theirs", "theirs");
    project.set("artifacts/data", &format!("{{ source = 'train.csv', destination = '{}' }}", hdfs.uri("folder")));
    project.run("apply --yes").exits(1).says("end the URI with a slash");

    // Large enough for the data node to refuse it while it is being sent.
    project.write("train.csv", vec![0; 32 << 20]);
    project.set("artifacts/data/destination", &format!("'{}'", hdfs.uri("folder/theirs/")));
    project.run("apply --yes").exits(1).says("not a directory");
    assert_eq!(hdfs.names("folder"), ["theirs"]);
}

#[test]
fn a_source_is_fingerprinted_by_its_listing() {
    let Some(hdfs) = Hdfs::new() else { return };
    let project = Project::new(TRAIN);
    project.set("jobs/fit/data", &format!("'{}'", hdfs.uri("in/*/*.csv")));
    assert_eq!(project.run("validate --format json").exits(0).diagnostics(), [""; 0]);
    project.run("plan").exits(1).says("there is nothing at webhdfs://");

    let run = || project.plan()["changes"].to_string();
    hdfs.write("in/day=1/a.csv", "x,y\n1,0\n");
    let first = run();
    hdfs.write("in/day=1/notes.txt", "not chosen");
    assert_eq!(run(), first);
    hdfs.write("in/day=1/a.csv", "x,y\n1,1\n");
    assert_ne!(run(), first);
}

#[test]
fn a_job_trains_on_what_was_uploaded() {
    let Some(hdfs) = Hdfs::new() else { return };
    let project = Project::new(TRAIN);
    project.set("artifacts/rows", &format!("{{ source = 'train.csv', destination = '{}' }}", hdfs.uri("my data/")));
    project.set("jobs/fit/data", "'{{artifacts.rows}}'");
    project.apply().says("jobs.fit: attempt 1 succeeded");
    project.assert_settled();
}

#[test]
fn results_are_published_from_either_kind_of_store() {
    let (Some(hdfs), Some(bed)) = (Hdfs::new(), Bed::inert()) else { return };
    for (store, folder) in [("'store'", "from-disk"), ("'s3://store'", "from-s3")] {
        let project = bed.host(Project::new(&format!("store = {store}\n{TRAIN}")));
        project.set("jobs/fit/publish", &format!("'{}/'", hdfs.uri(folder)));
        project.apply();
        let path = format!("{folder}/model.json");
        assert!(serde_json::from_slice::<Value>(&hdfs.read(&path)).unwrap()["learner"].is_object());
        project.assert_settled();
        // Without a receipt that lists it, a file is known by its bytes.
        hdfs.write(&path, &String::from_utf8(hdfs.read(&path)).unwrap());
        assert_eq!(project.changes(), ["update jobs.fit"]);
        hdfs.write(&path, "overwritten");
        project.run("plan").exits(1).says("foreign-files");
    }
}

#[test]
fn a_published_folder_can_become_a_file() {
    let Some(hdfs) = Hdfs::new() else { return };
    let job = "[jobs.etl]\nkind = 'spark'\napplication = 'etl.py'\nargs = ['{{jobs.etl.output}}']\n";
    let project = Project::new(&format!("{HEAD}{job}")).with_shell_for_spark();
    project.set("jobs/etl/publish", &format!("'{}'", hdfs.uri("table")));
    for path in ["model", "model/deep/part", "model"] {
        project.write("etl.py", format!(r#"mkdir -p "$(dirname "$1/{path}")"; touch "$1/{path}""#));
        project.run("apply --yes --rerun etl").exits(0);
        assert_eq!(hdfs.names("table"), [path]);
    }
    project.assert_settled();
    project.write("etl.py", r#"mkdir -p "$1"; touch "$1/12:00.csv""#);
    project.run("apply --yes").exits(1).says("HDFS allows no `:`");
}

#[test]
fn swebhdfs_verifies_the_name_node_and_sends_nothing_in_the_clear() {
    let Some(hdfs) = Hdfs::new() else { return };
    let project = uploading_to("");
    let front = TlsFront::start(&hdfs.http(), &project.path(""));
    project.set("artifacts/data/destination", &format!("'swebhdfs://localhost:{}/{}'", front.port, hdfs.folder));
    project.run("plan").exits(1).says("certificate");
    let authority = project.path("ca.pem");
    let project = project.with_env("SSL_CERT_FILE", authority.to_str().unwrap());
    assert_eq!(project.changes(), ["create artifacts.data"]);
    project.run("apply --yes").exits(1).says("has no TLS");
}

/// A stand-in for states that the shared HDFS cannot be put in. It answers each request line with a status and a body.
fn name_node(answer: impl Fn(&str) -> (&'static str, String) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("webhdfs://{}/data", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let (status, body) = answer(head.first().map_or("", String::as_str));
            let _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}");
        }
    });
    uri
}

fn thrown(exception: &str, message: &str) -> String {
    json!({ "RemoteException": { "exception": exception, "message": message } }).to_string()
}

#[test]
fn a_failed_read_is_explained_and_never_counts_as_absent() {
    let failures = [
        ("403 Forbidden", thrown("StandbyException", "Operation category READ is not supported"), "the active one"),
        ("403 Forbidden", thrown("AccessControlException", "Permission denied: user=ada"), "ada: set HADOOP_USER_NAME"),
        ("401 Unauthorized", String::new(), "Kerberos"),
        ("404 Not Found", "<html>".to_owned(), "does not speak WebHDFS"),
        ("200 OK", "{}".to_owned(), "does not speak WebHDFS"),
    ];
    for (status, body, explanation) in failures {
        let project = uploading_to(&name_node(move |_| (status, body.clone())));
        assert_eq!(project.run("plan --format json").exits(1).says(explanation).diagnostics(), ["null read-failed"]);
    }
}

#[test]
fn a_failed_write_is_explained() {
    let (data_node, safe_mode) = (TcpListener::bind("127.0.0.1:0").unwrap(), "Name node is in safe mode.\nStack trace");
    let redirect = format!("307 Temporary Redirect\r\nLocation: http://{}/", data_node.local_addr().unwrap());
    std::thread::spawn(move || data_node.incoming().for_each(drop));
    let failures = [
        (&*redirect.leak(), String::new(), "no answer from the data node at 127.0.0.1:"),
        ("403 Forbidden", thrown("IOException", safe_mode), "in safe mode: HDFS takes no writes"),
    ];
    for (status, body, explanation) in failures {
        let project = uploading_to(&name_node(move |request| match request {
            _ if request.contains("op=CREATE") => (status, body.clone()),
            _ => ("404 Not Found", thrown("FileNotFoundException", "File does not exist")),
        }));
        project.run("apply --yes").exits(1).says("/data/a.csv").says(explanation);
    }
}

#[test]
fn mistakes() {
    for uri in ["host/a", "host:9870", "ada@host:9870/a", "host:9870/a:b", "host:9870/a/../b", "host:1/webhdfs/v1/a"] {
        check(&[
            HEAD,
            &format!("[artifacts.a]\nsource = 'train.csv'\ndestination = 'webhdfs://{uri}' #! bad-destination"),
        ]);
    }
    check(&[HEAD, "store = 'webhdfs://host:9870/store' #! bad-store"]);
    check(&[HEAD, "artifacts.a.source = 'webhdfs://host:98700/a' #! bad-value"]);
    let train = "[jobs.fit]\nkind = 'train'\nlabel = 'y'\nrerun_on = 1\n";
    check(&[HEAD, train, "data = 'webhdfs://Host:9870/in'\npublish = 'webhdfs://host:9870/in/' #! bad-destination"]);
    check(&[HEAD, train, "data = 'webhdfs://service/in' #! unsupported"]);
    check(&[HEAD, train, "data = 'hdfs:/in' #! unsupported"]);
    let cluster = "[emr]\nregion = 'us-east-1'\nrelease = 'emr-7.14.0'\nprimary.instance_type = 'm5.xlarge'\n";
    check(&[HEAD, "store = 's3://store'\n", cluster, train, "data = 'hdfs:/in'"]);
}
