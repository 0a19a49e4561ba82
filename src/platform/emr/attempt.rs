//! The script that runs one attempt of a job as a step.

use crate::model::blueprint::Release;
use crate::model::blueprint::properties::Properties;
use std::collections::BTreeMap;

use gpuplan_trainer::runner::{LOST_WORKER_STATUS, MAX_FILES_MEASURED, TERMINATED_STATUS};
use gpuplan_trainer::usage::{IDLE_REASON, IDLE_STATUS};
use serde_json::json;

use super::operation::Batch;
use super::schedule::Schedule;
use super::script::{COMMON, HDFS, HdfsCopy, Script, Settings, step_name};
use super::trials;
use crate::model::blueprint::{Duration, Reference, Secret, Spark};
use crate::model::desired::{Desired, Job};
use crate::model::inputs::Inputs;
use crate::model::job::{CommandLine, Program};
use crate::model::masking::MASK;
use crate::model::run::Status;
use crate::model::stack::Folder;
use crate::platform::plan::{NewAttempt, Runs};

/// EMR's default. Its own history server reads the logs there, so they are copied and not redirected.
const EVENT_LOGS: &str = "hdfs:///var/log/spark/apps";
const LAUNCHER: &str = include_str!("scripts/launcher.py");
const NEEDS: &str = include_str!("scripts/needs.py");
const GPU_USAGE: &str = include_str!("scripts/gpu_usage.py");
/// Set if YARN gives the executors their GPUs.
const GPU_DISCOVERY: &str = "spark.executor.resource.gpu.discoveryScript";
/// Among an attempt's records, it has the runner end its command.
const STOP_MARKER: &str = "stop";
/// On the primary node. Every job that is not waiting for its executors holds it, shared.
const AT_WORK_LOCK: &str = "/tmp/gpuplan-at-work.lock";
const WITH_SECRETS: &str = include_str!("scripts/with_secrets.py");

/// What all of a plan's attempts share.
pub struct Steps<'a> {
    pub desired: &'a Desired,
    pub inputs: &'a Inputs,
    pub copies: &'a [HdfsCopy],
    pub region: &'a str,
    /// It is not the stack's, and has no deadline of the stack's.
    pub shares_cluster: bool,
    /// Unknown for an existing cluster, offline.
    pub release: Option<Release>,
    pub task_nodes_due: Option<Duration>,
    pub schedule: &'a Schedule,
}

/// On a shared cluster, another stack may have an attempt of the same name.
pub fn name_suffix(Desired { stack, .. }: &Desired, shares_cluster: bool) -> Option<String> {
    shares_cluster.then(|| format!(" of {} {}", stack.label(), &stack.mark()[..11]))
}

impl Steps<'_> {
    /// A step for each job's new attempts.
    pub fn batch(&self, runs: &Runs) -> Batch {
        let mut batch = Batch { step_suffix: name_suffix(self.desired, self.shares_cluster), ..Batch::default() };
        for attempts in runs.by_job() {
            let (job, mut scripts) = (&attempts[0].at.job, attempts.iter().map(|new| self.script(new)));
            match self.schedule.shared_step_of(&attempts[0].at).zip(self.schedule.search(job)) {
                None => batch.steps.extend(scripts.next()),
                Some((name, search)) => {
                    let (limit, stack) =
                        (self.desired.max_runtime.filter(|_| self.shares_cluster), &self.desired.stack);
                    batch.steps.push(trials::script(name.clone(), attempts, scripts.collect(), search, limit, stack));
                    batch.shared_steps.insert(job.clone(), name.clone());
                }
            }
        }
        batch
            .attempts
            .extend(runs.new.iter().map(|new| NewAttempt { share: self.schedule.share_of(&new.at), ..new.clone() }));
        batch
    }

    fn script(&self, attempt: &NewAttempt) -> Script {
        let (secrets, mut masked) = (&self.desired.secrets, attempt.clone());
        secrets.mask_command(&mut masked.command);
        let values = secrets.in_output_of(&attempt.command).for_script();
        let places = attempt.measured_places(&self.desired.stack);
        let script = self.write(attempt, values.as_deref(), &places);
        let places = Vec::from_iter(places.iter().map(|place| secrets.mask_values(place)));
        let masked = match values.is_none() && json!(masked.command) == json!(attempt.command) {
            true => script.text.clone(),
            false => self.write(&masked, values.as_ref().map(|_| MASK), &places).text,
        };
        Script { masked: Some(masked), ..script }
    }

    /// `values` has the blueprint's own secrets, one on each line.
    fn write(&self, attempt: &NewAttempt, values: Option<&str>, measured_places: &[String]) -> Script {
        let (NewAttempt { at, command, .. }, stack) = (attempt, &self.desired.stack);
        let job = attempt.job(self.desired);
        let references: Vec<&Reference> = job.definition.references().collect();
        let is_needed = |copy: &&HdfsCopy| references.contains(&&Reference::Artifact(copy.artifact.clone()));
        let copies = self.copies.iter().filter(is_needed);
        let other_copies = self.copies.iter().filter(|copy| self.schedule.is_concurrent && !is_needed(copy));
        let secrets: BTreeMap<&String, &Secret> = job.definition.secrets().collect();
        let is_spark = command.program == Program::SparkSubmit;
        let (variables, mut words, mut files) = match is_spark {
            true => (command.env.clone(), command.args.clone(), self.installer(command)),
            false => {
                (BTreeMap::new(), self.launcher_args(attempt, job, values), vec![("launcher.py", LAUNCHER.to_owned())])
            }
        };
        let gpu_usage = (is_spark && attempt.fit.derived.contains_key(GPU_DISCOVERY)).then(|| {
            let idle_seconds = job.definition.gpu_idle_timeout.map(Duration::seconds);
            json!({ "records": at.records(stack).to_string(), "idle_seconds": idle_seconds })
        });
        files.extend(gpu_usage.as_ref().map(|_| ("gpu_usage.py", GPU_USAGE.to_owned())));
        let (plain, judged): (Vec<_>, Vec<_>) = attempt.needs.iter().partition(|need| need.is_plain());
        if !judged.is_empty() {
            files.extend([("needs.py", NEEDS.to_owned()), ("needs.json", json!(judged).to_string())]);
        }
        let has_secrets = !secrets.is_empty() || values.is_some();
        files.extend(has_secrets.then(|| ("with_secrets.py", WITH_SECRETS.to_owned())));
        if has_secrets && is_spark {
            // Spark 4 compresses its event log, which then could not be masked.
            words.splice(..0, ["--conf", "spark.eventLog.compress=false"].map(str::to_owned));
        }
        let wrapper = has_secrets.then(|| {
            let mode =
                job.definition.work.spark().map(|spark| if spark.is_in_cluster_mode() { "cluster" } else { "client" });
            let task = json!({ "secrets": secrets, "values": values, "region": self.region, "deploy_mode": mode });
            ["python3".to_owned(), "with_secrets.py".to_owned(), task.to_string()]
        });
        let timeout = attempt.timeout.into_iter().chain(self.desired.max_runtime.filter(|_| self.shares_cluster)).min();
        let settings = Settings::default()
            .value("RECORDS", at.records(stack))
            .value("OUTPUT", at.output(stack))
            .value("EVENT_LOGS", self.event_logs(job).unwrap_or_default())
            .value("KEPT_EVENT_LOGS", stack.folder(Folder::SparkEvents))
            .value("TIMEOUT_SECONDS", timeout.map_or(0, Duration::seconds))
            .value("PROGRAM", json!(command.program).as_str().unwrap_or_default())
            .value("IDLE_STATUS", IDLE_STATUS)
            .value("IDLE_REASON", json!(IDLE_REASON))
            .value("AT_WORK_LOCK", AT_WORK_LOCK)
            .value("STOP_MARKER", STOP_MARKER)
            .value("GPU_USAGE", gpu_usage.map(|task| task.to_string()).unwrap_or_default())
            .value("MOST_TRIES", attempt.retries + 1)
            .value("DRIVER_IS_ELSEWHERE", job.definition.work.spark().is_some_and(Spark::is_in_cluster_mode))
            .value("IS_TRIAL", attempt.trial.is_some())
            .value("MAX_FILES_MEASURED", MAX_FILES_MEASURED)
            .list("MEASURED_PLACES", measured_places)
            .list("NEEDS", plain.iter().map(|need| need.at.outcome(stack, Status::Succeeded)))
            .list("JUDGED", judged.iter().map(|need| stack.folder(Folder::Runs).join(&need.at.job)))
            .list("AHEAD", self.schedule.ahead_of(at))
            .list("DOWNLOADS", command.downloads.iter().flat_map(|(from, name)| [from.to_string(), name.clone()]))
            .list("COPIES", copies.flat_map(HdfsCopy::settings))
            .list("OTHER_COPIES", other_copies.flat_map(HdfsCopy::settings))
            .list("VARIABLES", variables.iter().map(|(name, value)| format!("{name}={value}")))
            .list("WRAPPER", wrapper.into_iter().flatten())
            .list("ARGUMENTS", words)
            .list("FILES", files.into_iter().flat_map(|(name, text)| [name.to_owned(), text]));
        Script::new(
            step_name(at, name_suffix(self.desired, self.shares_cluster).as_deref()),
            "attempt.sh",
            settings,
            &[COMMON, HDFS, include_str!("scripts/yarn_logs.sh"), include_str!("scripts/attempt.sh")],
            stack,
        )
    }

    /// The folder in HDFS that a Spark job's event log goes to, and that ends with the cluster.
    fn event_logs(&self, job: &Job) -> Option<String> {
        let defaults = self.desired.capabilities.spark.defaults.as_ref();
        let Properties(stated) = Properties::of(job.definition.work.spark()?, &job.resources.key, defaults);
        let stated = |name: &str| stated.get(name).map(|given| given.value.as_str());
        let folder = stated("spark.eventLog.dir").unwrap_or(EVENT_LOGS);
        let is_off = stated("spark.eventLog.enabled").is_some_and(|flag| flag.eq_ignore_ascii_case("false"));
        (!is_off && (folder.starts_with("hdfs:") || folder.starts_with('/'))).then(|| folder.to_owned())
    }

    fn installer(&self, command: &CommandLine) -> Vec<(&'static str, String)> {
        let mut command = command.clone();
        // There, PySpark does not run on the Python that `python3` is.
        for settings in command.requirements.iter_mut().filter(|_| self.release >= Some(Release(8, 0))) {
            settings.python.get_or_insert_with(|| "python3.11".to_owned());
        }
        command.installer()
    }

    /// Steps run on the primary node, so workers go through Spark to get onto the others.
    fn launcher_args(
        &self,
        NewAttempt { at, command, fit, .. }: &NewAttempt,
        job: &Job,
        values: Option<&str>,
    ) -> Vec<String> {
        let stack = &self.desired.stack;
        let trainer = self.inputs.trainer();
        let trainer =
            trainer.map_or_else(|| stack.folder(Folder::Uploads).join("gpuplan-trainer"), |found| found.address(stack));
        let mut env = command.env.clone();
        env.entry("AWS_REGION".to_owned()).or_insert_with(|| self.region.to_owned());
        let (secrets, is_runner) = (
            Vec::from_iter(job.definition.secrets().map(|(name, _)| name.as_str())),
            command.program == Program::Runner,
        );
        let mut options = Vec::new();
        if is_runner {
            options.extend([format!("--log={}", at.records(stack)), format!("--stop-marker={STOP_MARKER}")]);
            env.extend(values.map(|values| ("GPUPLAN_SECRETS".to_owned(), values.to_owned())));
            env.insert("GPUPLAN_MASKED_VARIABLES".to_owned(), secrets.join(" "));
        }
        let task = json!({
            "trainer": trainer.file_name(),
            "args": command.args_with(options),
            "env": env,
            "secrets": secrets,
            "nodes_due_seconds": self.task_nodes_due.map_or(0, Duration::seconds),
            "workers": fit.workers.unwrap_or(1),
            "follows_cluster": job.resources.workers().is_none(),
            "at_work_lock": AT_WORK_LOCK,
            "has_neighbours": self.schedule.has_neighbours(&at.job),
            "gpus": fit.gpus_each,
            "is_runner": is_runner,
            "agreed_statuses": [LOST_WORKER_STATUS, IDLE_STATUS, TERMINATED_STATUS],
        });
        let mut conf = fit.derived.clone();
        let own = [
            // Retries are the job's to ask for.
            ("spark.stage.maxConsecutiveAttempts", "1"),
            // A cluster's defaults for these would make the containers larger than planned, or take their GPUs.
            ("spark.memory.offHeap.enabled", "false"),
            ("spark.executor.pyspark.memory", "0"),
            ("spark.plugins", ""),
        ];
        conf.extend(own.map(|(property, value)| (property.to_owned(), value.to_owned())));

        // Later releases know which Python suits their PySpark, and on emr-spark-8 that is not `python3`.
        if self.release.is_some_and(|release| release < Release(6, 0)) {
            conf.insert("spark.pyspark.python".to_owned(), "python3".to_owned());
        }
        let label = format!("{} {at}", stack.label());
        let mut args: Vec<String> =
            ["--master", "yarn", "--deploy-mode", "client", "--name", &label].map(str::to_owned).into();
        args.extend(conf.iter().flat_map(|(property, value)| ["--conf".to_owned(), format!("{property}={value}")]));
        args.extend(["--files".to_owned(), trainer.to_string(), "launcher.py".to_owned(), task.to_string()]);
        args
    }
}
