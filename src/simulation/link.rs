//! One gpuplan process's way to the cloud, and the fault that awaits it there.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, poll, stream};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::cloud::{Cloud, State};
use super::fault_rates::{chance, one_of, seconds};
use super::identity::Identity;
use super::{aws, kubernetes};
use crate::model::run::Salt;
use crate::model::stack::Stack;
use crate::platform::World;
use crate::platform::emr::{Regions, ResourceManager};
use crate::platform::kubernetes::Clusters;
use crate::store::{Storage, Store};
use crate::util::clock::Clock;
use crate::util::interrupts::{Interrupt, Interrupts};

/// The names of the processes that may change what is another stack's.
pub const GC: &str = "gc";
pub const TAKE_OVER: &str = "take-over";

/// From the commonest to the most consequential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Read,
    Write,
    /// It starts or ends compute.
    Compute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    CtrlC,
    /// As a laptop does. The call in flight arrives when it wakes.
    Sleep(Duration),
    ExpiredCredentials,
    /// This call, and every later one of its name.
    Denial,
    Outage(Duration),
    /// This call takes effect, and gets no answer.
    LostReply,
}

/// A fault, and the call at which it strikes.
#[derive(Clone, Copy, Debug)]
pub struct FaultPlan {
    fault: Fault,
    /// Calls of at least this class are counted.
    class: Class,
    calls_to_go: u32,
    is_after_effect: bool,
}

impl FaultPlan {
    /// It strikes once `calls_to_go` calls of `class` have gone through.
    pub fn before(class: Class, calls_to_go: u32, fault: Fault) -> Self {
        Self { fault, class, calls_to_go, is_after_effect: false }
    }

    pub fn after(class: Class, calls_to_go: u32, fault: Fault) -> Self {
        Self { fault, class, calls_to_go, is_after_effect: true }
    }

    pub fn random() -> Self {
        use Fault::*;
        let (nap, outage) = (Sleep(seconds(30..600)), Outage(seconds(10..300)));
        let (class, most_calls) =
            one_of(&[(Class::Read, 30), (Class::Read, 200), (Class::Write, 25), (Class::Compute, 2)]);
        Self {
            fault: one_of(&[Kill, Kill, Kill, CtrlC, nap, nap, ExpiredCredentials, Denial, Denial, outage, LostReply]),
            class,
            calls_to_go: fastrand::u32(..most_calls),
            is_after_effect: fastrand::bool(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    NoAnswer,
    Expired,
    Denied,
}

pub struct Link {
    pub cloud: Arc<Cloud>,
    pub identity: Identity,
    /// The Jobs that an answer has shown to this process as complete, by their uid.
    pub complete_jobs: Mutex<BTreeSet<String>>,
    pub name: &'static str,
    condition: Mutex<Condition>,
    halt: Notify,
    ctrl_c: Arc<Notify>,
}

#[derive(Default)]
struct Condition {
    fault_plan: Option<FaultPlan>,
    /// What has struck, at which call and when.
    struck: Option<(Fault, &'static str, Timestamp)>,
    stale_time: Option<Timestamp>,
    has_had_trouble: bool,
}

impl Link {
    pub fn new(cloud: &Arc<Cloud>, identity: Identity, name: &'static str, fault_plan: Option<FaultPlan>) -> Arc<Self> {
        let condition = Mutex::new(Condition { fault_plan, ..Condition::default() });
        let (cloud, complete_jobs) = (cloud.clone(), Mutex::default());
        Arc::new(Self { cloud, identity, complete_jobs, name, condition, halt: Notify::new(), ctrl_c: Arc::default() })
    }

    pub fn world(self: &Arc<Self>) -> World {
        self.world_of(self.identity.stack().clone())
    }

    pub fn world_of(self: &Arc<Self>, stack: Stack) -> World {
        let (s3, emr) = (self.clone(), self.clone());
        World {
            store: Store {
                git: None,
                holds_lock: false.into(),
                stack,
                secrets: Arc::default(),
                storage: Storage::new(Default::default(), Box::new(move |_| Ok(Arc::new(aws::S3(s3.clone()))))),
                clock: self.clone(),
            },
            interrupts: self.clone(),
            emr: Regions::new(Box::new(move |region| Ok(Box::new(aws::Region::new(emr.clone(), region))))),
            new_salt: Salt::new(fastrand::u128(..).to_le_bytes()),
            preview: |_, _| unreachable!("no plan is saved"),
            yarn: Arc::new(NoResourceManager),
            kubernetes: Clusters::new(Box::new(kubernetes::Server(self.clone()))),
        }
    }

    /// Whether this process may change what has `mark`. `gc` is for every stack.
    pub fn owns(&self, mark: Option<&str>) -> bool {
        mark.and_then(Identity::marked).is_some_and(|owner| owner == self.identity || self.name == GC)
    }

    /// Its fault plan was for a call that never came.
    pub fn has_escaped(&self) -> bool {
        self.condition.lock().unwrap().fault_plan.is_some()
    }

    pub fn has_had_trouble(&self) -> bool {
        self.condition.lock().unwrap().has_had_trouble
    }

    /// `None` if the process was killed.
    pub async fn run<T>(&self, process: impl Future<Output = T>) -> Option<T> {
        let mut process = pin!(process);
        loop {
            tokio::select! {
                biased;
                () = self.halt.notified() => {}
                result = &mut process => return Some(result),
            }
            let Some((Fault::Sleep(length), _, since)) = self.condition.lock().unwrap().struck else { return None };
            sleep(length).await;
            // The worst case: it had just read the clock, so nothing stops the call that was on its way.
            self.condition.lock().unwrap().stale_time = Some(since);
            let first_step = poll!(&mut process);
            self.condition.lock().unwrap().stale_time = None;
            if let Poll::Ready(result) = first_step {
                return Some(result);
            }
        }
    }

    pub async fn call<T>(
        &self,
        (name, class): (&'static str, Class),
        subject: impl Display,
        effect: impl FnOnce(&mut State) -> T,
    ) -> Result<T, Failure> {
        let fault_plan = self.count(class);
        fault_plan
            .filter(|fault_plan| !fault_plan.is_after_effect)
            .inspect(|fault_plan| self.strike(fault_plan.fault, name));
        sleep(Duration::from_millis(fastrand::u64(5..200))).await;
        self.condition.lock().unwrap().stale_time = None;
        let is_lost = fault_plan.is_some_and(|fault_plan| fault_plan.fault == Fault::LostReply);
        let reply = self
            .deliver(name, class, effect)
            .and_then(|value| if is_lost { Err(Failure::NoAnswer) } else { Ok(value) });
        self.condition.lock().unwrap().has_had_trouble |= reply.is_err();
        self.cloud.trace(format_args!("{}: {name} {subject} {:?}", self.name, reply.as_ref().map(drop)));
        if let Some(fault_plan) = fault_plan.filter(|fault_plan| fault_plan.is_after_effect) {
            self.strike(fault_plan.fault, name);
            sleep(Duration::from_millis(1)).await;
        }
        reply
    }

    fn count(&self, class: Class) -> Option<FaultPlan> {
        let mut condition = self.condition.lock().unwrap();
        let fault_plan = condition.fault_plan.as_mut().filter(|fault_plan| class >= fault_plan.class)?;
        fault_plan.calls_to_go = fault_plan.calls_to_go.wrapping_sub(1);
        condition.fault_plan.take_if(|fault_plan| fault_plan.calls_to_go == u32::MAX)
    }

    fn strike(&self, fault: Fault, call: &'static str) {
        self.cloud.trace(format_args!("{}: {fault:?} at {call}", self.name));
        self.condition.lock().unwrap().struck = Some((fault, call, self.cloud.now()));
        match fault {
            Fault::Kill | Fault::Sleep(_) => self.halt.notify_one(),
            Fault::CtrlC => self.ctrl_c.notify_one(),
            _ => {}
        }
    }

    fn deliver<T>(&self, name: &str, class: Class, effect: impl FnOnce(&mut State) -> T) -> Result<T, Failure> {
        match self.condition.lock().unwrap().struck {
            Some((Fault::ExpiredCredentials, ..)) => return Err(Failure::Expired),
            Some((Fault::Denial, denied, _)) if denied == name => return Err(Failure::Denied),
            Some((Fault::Outage(length), _, since)) if self.cloud.now() < since + length => {
                return Err(Failure::NoAnswer);
            }
            _ => {}
        }
        let mut state = self.cloud.state();
        if state.fault_rates.denied == Some(name) {
            return Err(Failure::Denied);
        }
        if !chance(if class == Class::Compute {
            state.fault_rates.silence_on_compute
        } else {
            state.fault_rates.silence
        }) {
            return Ok(effect(&mut state));
        }
        if fastrand::bool() {
            effect(&mut state);
        }
        Err(Failure::NoAnswer)
    }
}

impl Clock for Link {
    fn now(&self) -> Timestamp {
        self.condition.lock().unwrap().stale_time.unwrap_or_else(|| self.cloud.now())
    }
}

impl Interrupts for Link {
    fn listen(&self) -> io::Result<BoxStream<'static, Interrupt>> {
        let next = |ctrl_c: Arc<Notify>| async move {
            ctrl_c.notified().await;
            Some((Interrupt::Stop, ctrl_c))
        };
        Ok(stream::unfold(self.ctrl_c.clone(), next).boxed())
    }
}

struct NoResourceManager;

#[async_trait::async_trait]
impl ResourceManager for NoResourceManager {
    async fn nodes(&self, _: &str) -> anyhow::Result<serde_json::Value> {
        unreachable!("no blueprint names one")
    }
}
