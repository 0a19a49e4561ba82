//! One worker's part in a try, from an empty folder to the saved output.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::checkpoints::{Checkpoints, Judge, Look, Places};
use super::ending::{Ending, Halt};
use super::gang::{Gang, OnSigterm, TICK};
use super::log::Log;
use super::process::{self, Process};
use super::{GpuShare, MAX_FILES_MEASURED, RunArgs, SIZES_FILE, metrics, output, tools};
use crate::error::{Error, Result, quoted};
use crate::peers::Peers;
use crate::progress::counted;
use crate::storage::{Output, Storage};
use crate::usage::{Monitor, visible_gpus};

/// How long a checkpoint that is being written may put off SIGTERM.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(5);
/// Between SIGTERM and SIGKILL. With the above, it leaves a little of the thirty seconds that platforms give.
const GRACE: Duration = Duration::from_secs(20);

/// The error is that of a gang that has lost a worker.
pub(super) fn run(args: &RunArgs, storage: &Storage, peers: &dyn Peers) -> Result<Result<Json, Ending>> {
    process::catch_signals();
    let gang = Gang { peers, log: Log::new(peers.leads()) };
    let folder = args.scratch.join(format!("worker-{}", peers.rank()));
    let _ = fs::remove_dir_all(&folder);
    let made = ["output", "checkpoints", "workdir"].iter().try_for_each(|name| fs::create_dir_all(folder.join(name)));
    let folder = made.and_then(|()| folder.canonicalize()).map_err(|cause| Output::failed(&folder, cause))?;
    if let Some(records) = args.log.as_ref().filter(|_| peers.leads()) {
        gang.log.keep_in(storage.folder(records)?, &args.scratch)?;
        if let Some(marker) = args.stop_marker.clone() {
            process::stop_at_marker(storage.folder(records)?, marker).map_err(Error::from_cause)?;
        }
    }

    let verdict = match (Worker { args, storage, gang: &gang, folder: &folder }).run() {
        Ok(report) => Ok(Ok(report)),
        Err(Halt::Agreed(ending)) => {
            gang.log.announce(format_args!("the job has ended, since {}", ending.reason()));
            Ok(Err(ending))
        }
        Err(Halt::Broken(error)) => {
            gang.log.take_unsent().iter().for_each(crate::progress::say);
            gang.log.announce(error.parts().0);
            Err(error)
        }
    };
    gang.log.save();
    let _ = fs::remove_dir_all(&folder);
    verdict
}

struct Worker<'a> {
    args: &'a RunArgs,
    storage: &'a Storage,
    gang: &'a Gang<'a>,
    folder: &'a Path,
}

/// What a worker tells the others while its command runs.
#[derive(Serialize, Deserialize)]
struct Pulse {
    /// As `wait` gives it.
    exit: Option<i32>,
    is_told_to_stop: bool,
    is_idle: bool,
    checkpoint: Look,
    /// Only worker 0's counts, since clocks differ.
    since_start: Duration,
}

impl Worker<'_> {
    fn run(&self) -> Result<Json, Halt> {
        let &Self { args, storage, gang, folder } = self;
        let (rank, leads) = (gang.peers.rank(), gang.peers.leads());
        let gpus = self.own_gpus()?;
        let unused = self.unused_gpus().filter(|_| leads);
        unused.iter().for_each(|reason| gang.log.write(&format!("gpuplan: {reason}")));
        let monitor = args.usage.start(storage, rank, gpus.as_ref().map(|(range, _)| range.clone()), folder, false)?;
        let store = Arc::new(storage.folder(&args.output)?);
        let places = Places {
            store: storage.folder(&args.checkpoints)?.into(),
            folder: folder.join("checkpoints"),
            output: folder.join("output"),
            scratch: folder.to_owned(),
        };

        let to = store.clone();
        gang.step("write to the store", OnSigterm::Stop, move || to.check_writable())?;
        // First, since it is the likelier to fail.
        let environment = self.install()?;
        self.fetch_inputs()?;
        let (own_places, log) = (places.clone(), gang.log.clone());
        let restore = move || Checkpoints::restore(own_places, rank, &log);
        let mut checkpoints = gang.step("restore the checkpoint", OnSigterm::Stop, restore)?;

        let port = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).and_then(|free| free.local_addr());
        let port = gang.meet(port.map_err(Error::from_cause)?.port())?[0];
        let (command, log) =
            (self.command(environment.as_deref(), gpus.map(|(_, names)| names), port), gang.log.clone());
        let mut process = gang.step("start the command", OnSigterm::Stop, move || start(command, &log))?;
        if args.usage.idle_timeout().is_some() && !monitor.has_gpus() {
            gang.log.write("gpuplan: no GPU can be read here, so gpu_idle_timeout will not end this job");
        }
        self.supervise(&mut process, &mut checkpoints, &monitor).inspect_err(|_| end(&mut process))?;

        if leads {
            checkpoints.complete_history()?;
        }
        let repeated = output::save(gang, &places.output, &store, args.unsent_output.clone())?;
        if !leads {
            return Ok(Json::Null);
        }
        let mut report = metrics::read(&places.output);
        let unmeasured = self.record_sizes().err().map(|error| format!("its size is not on record: {error}"));
        let left = places.store.clear().err().map(|error| format!("its checkpoints are left in the store: {error}"));
        if let Json::Array(notes) = &mut report["notes"] {
            notes.extend(unused.into_iter().chain(repeated).chain(unmeasured).chain(left).map(Json::from));
            for note in notes {
                *note = gang.log.mask(note.as_str().unwrap_or_default()).into();
                gang.log.write(&format!("note: {}", note.as_str().unwrap_or_default()));
            }
        }
        Ok(report)
    }

    /// By these gpuplan tells what is deleted before it has had a look.
    fn record_sizes(&self) -> Result<()> {
        let Self { args, storage, folder, .. } = self;
        let Some(records) = args.log.as_ref().filter(|_| !args.measured_places.is_empty()) else { return Ok(()) };
        let size = |place: &String| storage.folder(place).and_then(|place| place.size(MAX_FILES_MEASURED)).ok();
        let record = json!({ "format_version": 1, "sizes": Vec::from_iter(args.measured_places.iter().map(size)) });
        storage.folder(records)?.write(SIZES_FILE, record.to_string().as_bytes(), folder)
    }

    /// Where the workers share a machine: the place of this one's among the visible GPUs, and their names.
    fn own_gpus(&self) -> Result<Option<(Range<usize>, Vec<String>)>> {
        let Some(share) = self.args.assign_gpus else { return Ok(None) };
        let (all, rank, workers) = (visible_gpus(), self.gang.peers.rank(), self.gang.peers.workers());
        let each = if let GpuShare::Each(each) = share { each } else { usize::from(all.len() >= workers) };
        if each * workers > all.len() {
            let message =
                format!("the job needs {}, and this machine shows {}", counted(each * workers, "GPU"), all.len());
            return Err(
                Error::new(message).help("lower `workers` or `worker.gpus`, or check the driver with nvidia-smi")
            );
        }
        let range = rank * each..(rank + 1) * each;
        Ok(Some((range.clone(), all[range].to_vec())))
    }

    /// Says so if the machine has GPUs, but too few to give one to each worker.
    fn unused_gpus(&self) -> Option<String> {
        let Some(GpuShare::Auto) = self.args.assign_gpus else { return None };
        let (gpus, workers) = (visible_gpus().len(), self.gang.peers.workers());
        (1..workers).contains(&gpus).then(|| {
            let reason = format!("as there are {workers} workers and {}", counted(gpus, "GPU"));
            format!("no worker gets a GPU, {reason}; set `workers = {gpus}`, or `worker.gpus = 0`")
        })
    }

    fn install(&self) -> Result<Option<PathBuf>, Halt> {
        let Some(requirements) = self.args.requirements.clone() else { return Ok(None) };
        let (source, folder) = (self.storage.folder(&requirements.from)?, self.folder.to_owned());
        let (tools, log) = (self.args.tools.clone(), self.gang.log.clone());
        let install = move || requirements.install(&source, &folder, tools.as_deref(), &log).map(Some);
        self.gang.step("install the requirements", OnSigterm::Stop, install)
    }

    fn fetch_inputs(&self) -> Result<(), Halt> {
        let sources = self.args.inputs.iter().map(|input| Ok((input.clone(), self.storage.folder(&input.from)?)));
        let (sources, folder) = (sources.collect::<Result<Vec<_>>>()?, self.folder.to_owned());
        let fetch = move || sources.iter().try_for_each(|(input, source)| input.fetch(source, &folder));
        self.gang.step("fetch its inputs", OnSigterm::Stop, fetch)
    }

    fn command(&self, environment: Option<&Path>, gpus: Option<Vec<String>>, port: u16) -> Command {
        let (args, peers, folder) = (self.args, self.gang.peers, self.folder.to_string_lossy());
        let fill = |text: &str| text.replace(&args.placeholder, &folder);
        let mut path =
            OsString::from(fill(&env::var("PATH").unwrap_or_else(|_| "/usr/local/bin:/usr/bin:/bin".into())));
        if let Some(environment) = environment {
            path = OsString::from_iter([environment.join("bin").as_os_str(), ":".as_ref(), &path]);
        }
        let mut command = Command::new(process::program(&fill(&args.command[0]), &path));
        command.args(args.command[1..].iter().map(|word| fill(word)));
        let inherited = env::vars_os().filter_map(|(name, value)| Some((name, value.into_string().ok()?)));
        command
            .envs(inherited.filter(|(_, value)| value.contains(&args.placeholder)).map(|(name, it)| (name, fill(&it))));
        tools::hide_from(&mut command);
        if let Some(workdir) = args.workdir.as_deref().map(fill) {
            command.env("PWD", &workdir).current_dir(workdir);
        }

        // Each worker is told of its own GPUs alone, so to torch it is a node of its own.
        let (rank, workers, host) =
            (peers.rank().to_string(), peers.workers().to_string(), args.workers.coordinator_host());
        let cores =
            thread::available_parallelism().map_or(1, usize::from) / args.assign_gpus.map_or(1, |_| peers.workers());
        let defaults = [
            ("PYTHONUNBUFFERED", "1".to_owned()),
            ("OMP_NUM_THREADS", args.cores.unwrap_or(cores).max(1).to_string()),
            ("PET_NPROC_PER_NODE", gpus.as_ref().map_or(args.gpus, Vec::len).max(1).to_string()),
        ];
        command.envs(defaults.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
        command.envs([("RANK", &*rank), ("WORLD_SIZE", &workers), ("LOCAL_RANK", "0"), ("LOCAL_WORLD_SIZE", "1")]);
        // With these, Lightning takes its place from the ones above, and refuses a number of devices that it would wait for.
        command.envs([("GROUP_RANK", &rank), ("NODE_RANK", &rank), ("TORCHELASTIC_RUN_ID", &args.run)]);
        command.envs([("PET_NODE_RANK", rank), ("PET_NNODES", workers)]);
        for prefix in ["", "PET_"] {
            command.env(format!("{prefix}MASTER_ADDR"), host).env(format!("{prefix}MASTER_PORT"), port.to_string());
        }
        command.env("GPUPLAN_RUN", &args.run).env("PATH", path);
        command
            .env("GPUPLAN_OUTPUT", self.folder.join("output"))
            .env("GPUPLAN_CHECKPOINTS", self.folder.join("checkpoints"));
        command.envs(environment.map(|environment| ("VIRTUAL_ENV", environment)));
        // An image's own torchrun would start its ranks with the image's Python.
        command.envs(environment.map(|environment| ("PYTHON_EXEC", environment.join("bin/python"))));
        command.envs(gpus.map(|names| ("CUDA_VISIBLE_DEVICES", names.join(","))));
        command
    }

    /// Returns once every worker's command has ended, and succeeds if all of them have.
    fn supervise(&self, process: &mut Process, checkpoints: &mut Checkpoints, monitor: &Monitor) -> Result<(), Halt> {
        let (gang, start, limit) = (self.gang, Instant::now(), self.args.usage.idle_timeout());
        // Each with worker 0's time.
        let (mut ending, mut terminated_at) = (None::<(Ending, Duration)>, None);
        let mut judge = Judge::default();
        loop {
            // The look comes second, so that it is the last one if the command has ended.
            let all = gang.meet(Pulse {
                exit: process.exit().map(ExitStatus::into_raw),
                checkpoint: checkpoints.look(process, &gang.log),
                is_told_to_stop: process::is_told_to_stop(),
                is_idle: limit.is_some_and(|limit| monitor.idle_for().min(start.elapsed()) >= limit),
                since_start: start.elapsed(),
            })?;
            let (now, have_ended) = (all[0].since_start, all.iter().all(|pulse| pulse.exit.is_some()));
            ending = ending.or_else(|| Some((why_end(&all)?, now)));
            if have_ended && ending.is_none() {
                return Ok(());
            }
            let looks = Vec::from_iter(all.iter().map(|pulse| pulse.checkpoint));
            let is_whole = judge.are_whole(&looks, now);
            if is_whole {
                checkpoints.save(gang)?;
            }
            match (&ending, terminated_at) {
                (Some((ending, _)), _) if have_ended => return Err(Halt::Agreed(ending.clone())),
                (Some((_, since)), None)
                    if is_whole || !Look::any_unsaved(&looks) || now > *since + SETTLING_TIMEOUT =>
                {
                    checkpoints.terminate(process);
                    terminated_at = Some(now);
                }
                (_, Some(since)) if now > since + GRACE => process.kill(),
                _ => {}
            }
            thread::sleep(TICK);
        }
    }
}

/// A command that exits with 0 because it was told to stop has not finished.
fn why_end(all: &[Pulse]) -> Option<Ending> {
    let exits = all.iter().enumerate().filter_map(|(rank, pulse)| Some((rank, ExitStatus::from_raw(pulse.exit?))));
    // One that is killed makes the others fail at once, with errors of their own.
    let failure = exits.filter(|(_, exit)| !exit.success()).min_by_key(|(_, exit)| exit.signal().is_none());
    let failure = failure.map(|(rank, exit)| match (exit.code().unwrap_or(1), exit.signal()) {
        (_, Some(signal)) => (format!("worker {rank} was ended by signal {signal}"), 128 + signal),
        (code, None) => (format!("worker {rank} exited with status {code}"), code),
    });
    match failure {
        _ if all.iter().any(|pulse| pulse.is_told_to_stop) => Some(Ending::Terminated),
        Some((reason, status)) => Some(Ending::Failed { reason, status: status as u8 }),
        None => {
            (all.iter().all(|pulse| pulse.is_idle) && all.iter().any(|it| it.exit.is_none())).then_some(Ending::Idle)
        }
    }
}

fn start(command: Command, log: &Log) -> Result<Process> {
    let program = quoted(&command.get_program().to_string_lossy());
    if let Some(workdir) = command.get_current_dir().filter(|workdir| !workdir.is_dir()) {
        return Err(Error::new(format!("{} is not a folder", workdir.display())).help("name a folder in `workdir`"));
    }
    Process::start(command, log).map_err(|cause| {
        let help =
            "name a program that is on the PATH where the job runs, or one in `workdir` as ./NAME, with a #! line";
        Error::new(format!("cannot start {program}: {cause}")).help(help)
    })
}

/// For a worker that has lost the others.
fn end(process: &mut Process) {
    let start = Instant::now();
    process.terminate();
    while process.exit().is_none() && start.elapsed() < GRACE {
        thread::sleep(TICK);
    }
}
