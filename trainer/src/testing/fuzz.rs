//! Damaged tables, models, checkpoints and messages are read or refused. None may cause a panic.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tempfile::NamedTempFile;

use super::{fuzz, on_workers};
use crate::checkpoint::Checkpoints;
use crate::cpu::Simd;
use crate::data::{Roles, load_training};
use crate::error::Result;
use crate::formats::ModelFormat;
use crate::input::{ReadOptions, Table};
use crate::model::{Explainer, Model};
use crate::peers::{Alone, Peers, out_of_step};
use crate::precision::Magnitudes;
use crate::preview::{Files, Reading, TablePreview};
use crate::run_signature::short_digest;
use crate::settings::Settings;
use crate::storage::Storage;

const TABLE: &str = "size,colour,y\n1.5,red,0\n-2e3,\"a, \"\"b\"\"\nc\",1\nNA,,1\n7,red,0\n8,blue,1\n";
const MODELS: [&[u8]; 3] = [
    include_bytes!("../../tests/samples/algorithm-1/logistic.json"),
    include_bytes!("../../tests/samples/algorithm-1/softprob.json"),
    include_bytes!("../../tests/samples/algorithm-1/poisson.json"),
];
const MODEL_WORDS: &[&str] = &["multi:softprob", "binary:logistic", "gblinear", "[0.5,0.5]", "0,", "[]", "{}", "c"];
const CHECKPOINT: &str = include_str!("../../tests/samples/algorithm-1/checkpoint-1.jsonl");

fn settings() -> Settings {
    Settings::parse("binary:logistic", &[]).unwrap()
}

fn file_with(content: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content).unwrap();
    file
}

fn load(file: &NamedTempFile, peers: &dyn Peers) -> Result<usize> {
    let (path, expected) = (file.path().to_str().unwrap(), ["y".to_owned()]);
    TablePreview::open(Files::local(path, &|_| true)?.unwrap(), &expected, &Reading::default())?.rows()?;
    let table = Table::open(&Storage::new(None), path, &expected, &ReadOptions::default(), peers)?;
    let roles = Roles { label: "y", ..Roles::default() };
    let data = load_training(&table, roles, &settings(), None, None, peers)?.training;
    assert!(data.features.iter().all(|column| column.len() == data.targets.rows()));
    Ok(data.targets.rows())
}

#[test]
fn text_tables() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(TABLE.as_bytes()).unwrap();
    let samples = [
        TABLE.as_bytes().to_vec(),
        TABLE.replace(',', "\t").into(),
        format!("\u{feff}sep=;\r\nA title\r\n{}", TABLE.replace(',', ";").replace('.', ",").replace('\n', "\r\n"))
            .into(),
        format!("\u{feff}{TABLE}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        packed.finish().unwrap(),
    ];
    assert!(samples.iter().all(|sample| load(&file_with(sample), &Alone).is_ok()));
    let words = [
        "y",
        "true",
        "NA",
        "1,000",
        "1 000,5",
        "5%",
        "\"\"",
        "sep=|\n",
        ",,",
        "|",
        "\r\n",
        "\\\"",
        "Total",
        "1/2/24 1:05 PM",
        "2024-01-31",
        "20240101",
        "2-10",
    ];
    fuzz(3000, &words, |mutator| drop(load(&file_with(&mutator.bytes(&samples)), &Alone)));
}

fn parquet(version: WriterVersion, has_dictionary: bool, compression: Compression) -> Vec<u8> {
    let schema = "message m { optional double size; required binary colour (STRING); required int64 y; }";
    let properties = WriterProperties::builder().set_writer_version(version).set_compression(compression);
    let properties = Arc::new(properties.set_dictionary_enabled(has_dictionary).build());
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(schema).unwrap()), properties).unwrap();
    let mut group = file.next_row_group().unwrap();
    for index in 0..3 {
        let mut column = group.next_column().unwrap().unwrap();
        match index {
            0 => column.typed::<DoubleType>().write_batch(&[1.5, 2.0, 2.0], Some(&[1, 0, 1, 1]), None),
            1 => column.typed::<ByteArrayType>().write_batch(
                &["red", "rose", "", "red"].map(ByteArray::from),
                None,
                None,
            ),
            _ => column.typed::<Int64Type>().write_batch(&[0, 1, 1, 0], None, None),
        }
        .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn parquet_tables() {
    let samples = [
        parquet(WriterVersion::PARQUET_1_0, true, Compression::UNCOMPRESSED),
        parquet(WriterVersion::PARQUET_1_0, false, Compression::SNAPPY),
        parquet(WriterVersion::PARQUET_2_0, false, Compression::UNCOMPRESSED),
    ];
    assert!(samples.iter().all(|sample| load(&file_with(sample), &Alone).is_ok_and(|rows| rows == 4)));
    fuzz(5000, &[], |mutator| drop(load(&file_with(&mutator.bytes(&samples)), &Alone)));
}

#[test]
fn a_parquet_footer_cannot_exhaust_the_stack_or_the_memory() {
    let refusal = |footer: &[u8], length: usize| {
        let file = [b"PAR1\x15", footer, &(length as u32).to_le_bytes(), b"PAR1"].concat();
        load(&file_with(&file), &Alone).unwrap_err().to_string()
    };
    // A version, then a schema of 16,384 required groups with one child each.
    let deep = [&b"\x15\x02\x19\xfc\x80\x80\x01"[..], &b"\x35\x00\x18\x01a\x15\x02\x00".repeat(1 << 14)].concat();
    assert!(refusal(&deep, deep.len()).contains("nested more than 100 deep"));
    let wide = b"\x15\x02\x19\x1c\x48\x01a\x15\xfe\xff\xff\xff\x0f\x00";
    assert!(refusal(wide, wide.len()).contains("more fields than"));
    assert!(refusal(wide, 1 << 30).contains("over 256 MiB"));
}

fn predict(model: &Model) {
    let column = vec![0.0, 3.0, -1.0, 1e30, f32::NAN];
    let features = vec![column; model.schema.features.len()];
    Explainer::new(&model.forest, features.len(), Simd::available()[0]).explain(&features);
    let margins = model.forest.margins(&features);
    assert_eq!(model.forest.link.predict_columns(margins).len(), model.forest.base_scores.len());
}

#[test]
fn models() {
    fuzz(5000, MODEL_WORDS, |mutator| Model::read(&mutator.bytes(&MODELS)).iter().for_each(predict));
    let as_ubjson = MODELS.map(|json| {
        let mut content = Vec::new();
        Model::read(json).unwrap().write(ModelFormat::Ubjson, &mut content).unwrap();
        assert!(Model::read(&content).is_ok());
        content
    });
    fuzz(3000, &["[$d#i\x7f", "[$Z#L", "[[[["], |mutator| {
        Model::read(&mutator.bytes(&as_ubjson)).iter().for_each(predict)
    });
}

#[test]
fn a_small_model_cannot_ask_for_much_memory() {
    let mut model: serde_json::Value = serde_json::from_slice(MODELS[0]).unwrap();
    let booster = &mut model["learner"]["gradient_booster"]["model"];
    let mut tree = booster["trees"][0].clone();
    tree["split_type"][0] = 1.into();
    for (list, only) in
        [("categories", (1 << 24) - 1), ("categories_nodes", 0), ("categories_segments", 0), ("categories_sizes", 1)]
    {
        tree[list] = vec![only].into();
    }
    tree["split_type"].as_array_mut().unwrap()[1..].fill(0.into());
    (booster["trees"], booster["tree_info"]) = (vec![tree; 1025].into(), vec![0; 1025].into());
    let refusal = Model::read(model.to_string().as_bytes()).err().unwrap().to_string();
    assert!(refusal.contains("sets of categories take over 2 GiB"), "{refusal}");
}

#[test]
fn checkpoints() {
    let (header, model) = CHECKPOINT.trim_end().split_once('\n').unwrap();
    let signature = serde_json::from_value(header.parse::<serde_json::Value>().unwrap()["terms"].take()).unwrap();
    let (schema, storage) = (Model::read(model.as_bytes()).unwrap().schema, Storage::new(None));
    let checkpoints = Checkpoints {
        storage: &storage,
        peers: &Alone,
        location: String::new(),
        signature,
        schema: &schema,
        loss: settings().loss(),
        interval: Duration::ZERO,
        last_saved: Instant::now(),
    };
    let resume = |content: &[u8]| checkpoints.decode(content, 10, (settings().objective.link(), 1));
    // Whoever can edit the file can mend its digest.
    let with_digest = |other: &[u8]| {
        [header.replace(&short_digest(model.as_bytes()), &short_digest(other.trim_ascii())).as_bytes(), b"\n", other]
            .concat()
    };
    assert!(resume(&with_digest(model.as_bytes())).is_ok() && resume(&with_digest(MODELS[1])).is_err());
    fuzz(3000, MODEL_WORDS, |mutator| {
        let content = match mutator.random.bool() {
            true => with_digest(&mutator.bytes(&[model])),
            false => [&mutator.bytes(&[header])[..], b"\n", model.as_bytes()].concat(),
        };
        if let Ok(state) = resume(&content) {
            assert_eq!(state.forest.margins(&vec![vec![1.0]; schema.features.len()]).len(), 1);
        }
    });
}

/// The second of two workers. It records what `live` receives or, without that, plays the record back.
struct Tape<'a> {
    live: Option<&'a dyn Peers>,
    messages: Mutex<VecDeque<Vec<u8>>>,
}

impl Peers for Tape<'_> {
    fn rank(&self) -> usize {
        self.live.map_or(1, Peers::rank)
    }

    fn workers(&self) -> usize {
        2
    }

    fn send(&self, to: usize, message: &[u8]) -> Result<()> {
        self.live.map_or(Ok(()), |live| live.send(to, message))
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        let mut messages = self.messages.lock().unwrap();
        match self.live {
            Some(live) => live.receive(from).inspect(|message| messages.push_back(message.clone())),
            None => messages.pop_front().ok_or_else(|| out_of_step(from)),
        }
    }
}

#[test]
fn workers_messages() {
    let file = file_with(format!("{TABLE}{}", "3,green,1\n4,,0\n".repeat(9)).as_bytes());
    let work = |peers: &dyn Peers| {
        load(&file, peers)?;
        peers.sum(&mut Vec::from_iter((0..100).map(|value| value % 3)))?;
        peers.gather(vec![Magnitudes::default()])?;
        peers.concatenate(&[1u128])
    };
    let tapes = on_workers(2, |live| {
        let tape = Tape { live: Some(live), messages: Mutex::default() };
        work(&tape).unwrap();
        tape.messages.into_inner().unwrap()
    });
    fuzz(3000, &["[]", "{}", "true", "\"a\"", "[0]"], |mutator| {
        let mut messages = tapes[1].clone();
        let index = mutator.random.usize(..messages.len());
        messages[index] = mutator.bytes(&[&messages[index]]);
        drop(work(&Tape { live: None, messages: messages.into() }));
    });
}
