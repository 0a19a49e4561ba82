//! `[tracking]`, against a real MLflow server.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::searches::scripted;
use crate::support::{Project, eventually, tier};

struct Server {
    process: Child,
    url: String,
}

impl Server {
    fn start(program: &str, project: &Project, port: u16) -> Self {
        let mut command = Command::new(program);
        command.args([
            "server",
            "--backend-store-uri",
            "sqlite:///mlflow.db",
            "--workers",
            "1",
            "--port",
            &port.to_string(),
        ]);
        command.envs([("MLFLOW_DISABLE_TELEMETRY", "true"), ("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")]);
        let process = command.current_dir(project.path("")).process_group(0).stdin(Stdio::null()).spawn().unwrap();
        let mut server = Self { process, url: format!("http://127.0.0.1:{port}/api/2.0/mlflow") };
        eventually("MLflow listens", || {
            assert!(server.process.try_wait().unwrap().is_none(), "MLflow has ended");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    fn call(&self, path: &str, body: Option<Value>) -> Value {
        let (client, url) = (reqwest::Client::new(), format!("{}/{path}", self.url));
        let request = body.map_or(client.get(&url), |body| client.post(&url).json(&body));
        let exchange = async { request.send().await?.error_for_status()?.json().await };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(exchange).unwrap()
    }

    /// By name, with their parameters, metrics and tags as objects.
    fn runs(&self) -> Vec<Value> {
        let experiment = self.call("experiments/get-by-name?experiment_name=team", None);
        let found =
            self.call("runs/search", Some(json!({ "experiment_ids": [experiment["experiment"]["experiment_id"]] })));
        let flat = |run: &Value| {
            let mut flat = run["info"].clone();
            for part in ["params", "metrics", "tags"] {
                let entries = run["data"][part].as_array().into_iter().flatten();
                flat[part] = entries.map(|entry| (entry["key"].as_str().unwrap(), entry["value"].clone())).collect();
            }
            flat
        };
        let mut runs = Vec::from_iter(found["runs"].as_array().unwrap().iter().map(flat));
        runs.sort_by_key(|run| run["run_name"].as_str().unwrap().to_owned());
        runs
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let _ = self.process.wait();
    }
}

#[test]
fn each_attempt_becomes_one_run_also_if_the_server_was_down() {
    let Some(program) = tier("mlflow", "GPUPLAN_BED_MLFLOW") else { return };
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let project = scripted("[5, 'bad', 3]");
    let curve = r#"printf '{"step": %s, "loss": 9, "top/1 (%%)": 1}\n' 1 2 >"$GPUPLAN_OUTPUT/metrics.jsonl""#;
    project.write("code/fit.sh", format!("{curve}\n{}", project.read("code/fit.sh")));
    project.set("jobs/use", "");
    project.set(
        "jobs/trees",
        "{ kind = 'train', data = 'train.csv', label = 'y', holdout = 0.2, rounds = 7, params.eta = 0.1 }",
    );
    project.set("vars/token", "{ secret = true, default = 'hunter2-hunter2' }");
    project.set("jobs/fit/command", "['sh', 'fit.sh', '{{trial.x}}', '{{vars.token}}']");
    project.set("tracking", &format!("{{ mlflow = 'http://127.0.0.1:{port}/#/experiments', experiment = 'team' }}"));
    project.apply().says("warning: not every attempt is in MLflow yet");

    let server = Server::start(&program, &project, port);
    server.call("experiments/search", Some(json!({ "max_results": 1 })));
    project.apply().says("sent 4 attempts to MLflow");
    let runs = server.runs();
    let names = Vec::from_iter(runs.iter().map(|run| run["run_name"].as_str().unwrap()));
    assert_eq!(names, ["fit", "fit[x=3]/3", "fit[x=5]/1", "fit[x=bad]/2", "trees/1"]);
    let [parent, best, _, failed, trees] = &runs[..] else { unreachable!() };
    assert!(runs[1..4].iter().all(|trial| trial["tags"]["mlflow.parentRunId"] == parent["run_id"]));
    assert_eq!([&best["status"], &failed["status"], &best["params"]["trial.x"]], ["FINISHED", "FAILED", "3"]);
    assert_eq!([&best["metrics"]["loss"], &parent["metrics"]["loss"]], [3.0, 3.0]);
    let output = project.output("trees");
    assert_eq!(
        [&trees["tags"]["gpuplan.model_uri"], &trees["metrics"]["rmse"]],
        [&output["model"], &output["metrics"]["rmse"]]
    );
    assert!(trees["params"]["eta"] == "0.1" && !json!(runs).to_string().contains("hunter2"));
    let points = |run: &Value, metric: &str| {
        let path = format!(
            "metrics/get-history?run_id={}&metric_key={metric}&max_results=100",
            run["run_id"].as_str().unwrap()
        );
        server.call(&path, None)["metrics"].as_array().unwrap().len()
    };
    assert_eq!([points(trees, "eval-rmse"), points(best, "loss")], [7, 3]);

    assert!(!project.apply().stderr.contains("MLflow"));
    // As after a kill between MLflow's answer and the marker.
    let files = fixtures::files_in(&project.path(".gpuplan"));
    files
        .iter()
        .filter(|file| file.to_str().unwrap().contains("/tracked-"))
        .for_each(|file| std::fs::remove_file(file).unwrap());
    server.call("runs/delete", Some(json!({ "run_id": failed["run_id"] })));
    project.set("jobs/fit/search/space/x", "[5, 'bad', 3, 1]");
    project.apply().says("sent 5 attempts to MLflow");
    let later = server.runs();
    assert_eq!((later.len(), points(trees, "eval-rmse")), (5, 7));
    assert_eq!(
        [&later[1]["tags"]["mlflow.parentRunId"], &later[0]["metrics"]["loss"]],
        [&parent["run_id"], &json!(1.0)]
    );
}
