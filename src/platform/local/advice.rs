//! What to change after a failure on this machine.

use crate::model::failure::{Advice, Advise, Case, Code};

pub struct Advisor;

impl Advise for Advisor {
    fn refine(&self, case: &Case<'_>, advice: &mut Advice) {
        let help = match (advice.code, case.is_spark) {
            (Code::GpuMemory, true) => "give it less data or smaller batches, in `JOB.args` or `JOB.conf`",
            (Code::ContainerMemory, true) => {
                advice.summary = "Spark was killed, most likely for lack of memory";
                "keep `JOB.driver.memory` within what this machine has free"
            }
            (Code::ContainerMemory, false) => {
                advice.summary = "the trainer was killed, most likely for lack of memory";
                "read fewer columns with `JOB.features`, or use a machine with more memory"
            }
            (Code::BarrierSlots, _) => "give `local.spark_master` more threads, or ask for fewer workers in `JOB.args`",
            _ => return,
        };
        advice.help = help.to_owned();
    }
}
