//! Saves the state of a run between two rounds, and resumes from it.
//!
//! The state is little more than the trees: margins follow from them, and every random draw from the round's number. So
//! it suits any number of workers, on any device. The file has two lines of JSON: a [`Header`], and the model so far.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::boost::{Best, State};
use crate::data::Schema;
use crate::error::{Error, Result};
use crate::formats::ModelFormat;
use crate::model::Model;
use crate::objective::{Link, Loss};
use crate::peers::Peers;
use crate::run_signature::{RunSignature, short_digest};
use crate::storage::{Output, Storage};
use crate::{ALGORITHM_VERSION, progress};

pub(crate) const ALGORITHM_KEY: &str = "the algorithm's version";
const FORMAT_VERSION: u64 = 1;
const FILE_NAME: &str = "checkpoint.jsonl";
const START_AFRESH: &str =
    "delete it to start afresh, or give --checkpoint another folder; for a blueprint's job, use --rerun";

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u64,
    /// All that decides the trees. The number of rounds does not, so a run can be extended.
    #[serde(rename = "terms")]
    signature: RunSignature,
    /// For those who read the file.
    rounds: usize,
    /// Early stopping's best round, and the bits of its loss, which may be NaN.
    best: Option<(usize, u64)>,
    model_digest: String,
}

/// Only the leader touches the file.
pub(crate) struct Checkpoints<'a> {
    pub storage: &'a Storage,
    pub peers: &'a dyn Peers,
    pub location: String,
    pub signature: RunSignature,
    pub schema: &'a Schema,
    pub loss: Loss,
    pub interval: Duration,
    pub last_saved: Instant,
}

impl Checkpoints<'_> {
    pub fn location_in(folder: &str) -> String {
        format!("{}/{FILE_NAME}", folder.trim_end_matches('/'))
    }

    /// The saved state, if there is one. Another run's is refused, since going on would overwrite it.
    ///
    /// `shape` is this run's link, and its number of outputs.
    pub fn resume(&self, rounds: usize, shape: (Link, usize)) -> Result<Option<State>> {
        let content =
            self.peers.broadcast(|| Ok(self.storage.read_if_present(&self.location)?.unwrap_or_default().into()))?;
        let state = (!content.is_empty()).then(|| self.decode(&content, rounds, shape)).transpose();
        state.map_err(|error| error.at(format_args!("cannot resume from {}", self.location)))
    }

    /// A failure is only noted: the run is worth more than its insurance.
    pub fn save_if_due(&mut self, state: &State) {
        if self.peers.leads() && self.last_saved.elapsed() >= self.interval {
            if let Err(error) = self.save(state) {
                progress::note(format_args!("no checkpoint after round {}: {error}", state.rounds()));
            }
            self.last_saved = Instant::now();
        }
    }

    fn save(&self, state: &State) -> Result<()> {
        let (path, mut model) = (Path::new(&self.location), Vec::new());
        let failed = |cause| Output::failed(path, cause);
        Model { schema: self.schema.clone(), forest: state.forest.clone(), loss: Some(self.loss) }
            .write(ModelFormat::Json, &mut model)
            .map_err(failed)?;
        let header = Header {
            format_version: FORMAT_VERSION,
            signature: self.signature.clone(),
            rounds: state.rounds(),
            best: state.best.map(|best| (best.rounds, best.loss.to_bits())),
            model_digest: short_digest(&model),
        };
        let header = serde_json::to_vec(&header).map_err(|cause| failed(cause.into()))?;
        let mut file = Output::create(self.storage, path)?;
        [&header[..], b"\n", &model, b"\n"].iter().try_for_each(|part| file.writer.write_all(part)).map_err(failed)?;
        file.commit()
    }

    pub fn decode(&self, content: &[u8], rounds: usize, shape: (Link, usize)) -> Result<State> {
        let refuse = |reason: &str| Error::new(reason).help(START_AFRESH);
        let damaged = || refuse("it is damaged");
        let (header, model) = content.split_at(memchr::memchr(b'\n', content).ok_or_else(damaged)?);
        let header: serde_json::Value = serde_json::from_slice(header).map_err(|_| damaged())?;
        let version = header["format_version"].as_u64().ok_or_else(damaged)?;
        if version != FORMAT_VERSION {
            return Err(refuse(&format!("it has format {version}, and this version reads {FORMAT_VERSION}")));
        }
        let (header, model) = (Header::deserialize(header).map_err(|_| damaged())?, model.trim_ascii());
        // An earlier algorithm's trees are as good to go on from.
        let earlier = header.signature.get(ALGORITHM_KEY).and_then(|version| version.parse::<u32>().ok());
        let earlier = earlier.filter(|&version| version < ALGORITHM_VERSION);
        let signature =
            earlier.iter().fold(self.signature.clone(), |signature, version| signature.with(ALGORITHM_KEY, version));
        if let Some([name, saved, given]) = header.signature.first_difference(&signature) {
            return Err(refuse(&format!("it is another run's: for {name} it has {saved}, and this run {given}")));
        } else if short_digest(model) != header.model_digest {
            return Err(damaged());
        }

        let best = header.best.map(|(rounds, loss)| Best { rounds, loss: f64::from_bits(loss) });
        let Model { schema, forest, .. } = Model::read(model)?;
        let fits = schema.features.len() == self.schema.features.len()
            && (forest.link, forest.base_scores.len()) == shape
            && forest.trees.len().is_multiple_of(forest.base_scores.len());
        let state = State { forest, best };
        if !fits || best.is_some_and(|best| best.rounds > state.rounds()) {
            return Err(damaged());
        } else if state.rounds() > rounds {
            return Err(refuse(&format!("it is at round {}, beyond --rounds {rounds}", state.rounds())));
        }
        if let Some(version) = earlier {
            progress::note(format_args!(
                "{} is from algorithm {version}, and this is {ALGORITHM_VERSION}, so a fresh run gives another model",
                self.location
            ));
        }
        Ok(state)
    }
}
