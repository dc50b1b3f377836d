//! The names and sizes of an AiSIO dataset, by its generator's arithmetic.

use super::plan::Shape;
use crc_fast::{CrcAlgorithm, Digest};
use feedbench_core::payload::Payload;
use feedbench_core::{Result, seed};
use feedbench_harness::Job;
use feedbench_harness::contents::{Contents, Framing};
use feedbench_harness::generating::{Files, OWN_FILES};
use feedbench_harness::owned::{
    DRAFT_SUFFIX, Expected, Kind, MANIFEST, Marker, OwnedFolder, Purpose, Recogniser,
};
use feedbench_harness::space::Need;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::Path;

/// A step of the linear congruential generator: its factor and its summand.
const STEP: (u32, u32) = (1_664_525, 1_013_904_223);
/// A file's size is its first draw. AiSIO makes its contents from the others.
const DRAWS_FOR_A_FILE: u64 = 13;
/// Beyond this many files, their total size is an estimate.
const MOST_FILES_SIZED: u64 = 2_000_000;

/// Written last, so its presence says that the dataset is whole.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub classes: Shape,
    pub files: u64,
    pub bytes: u64,
}

/// As POSIX's `cksum`, which ends the text with its length.
fn cksum(text: &str) -> u32 {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Cksum);
    let len = text.len();
    digest.update(text.as_bytes());
    digest.update(&len.to_le_bytes()[..(usize::BITS - len.leading_zeros()).div_ceil(8) as usize]);
    digest.finalize() as u32
}

/// The state after so many steps, by squaring.
fn advance(mut state: u32, mut steps: u64) -> u32 {
    let (mut factor, mut summand) = STEP;
    while steps > 0 {
        if steps & 1 == 1 {
            state = state.wrapping_mul(factor).wrapping_add(summand);
        }
        (factor, summand, steps) =
            (factor.wrapping_mul(factor), summand.wrapping_mul(factor.wrapping_add(1)), steps >> 1);
    }
    state
}

fn within([least, most]: [u64; 2], draw: u32) -> u64 {
    least + u64::from(draw) % (most - least + 1)
}

fn class_name(class: usize) -> String {
    format!("class{:03}", class + 1)
}

fn file_name(class: usize, nth: u64) -> String {
    format!("{0}/{0}_{1:08}.bin", class_name(class), nth + 1)
}

pub fn payload_seed(shape: &Shape) -> u64 {
    seed::derive_from_text(0, &shape.seed)
}

/// `name` is within the dataset's folder.
pub fn payload_of(seed: u64, name: &[u8]) -> Payload {
    Payload::new(seed, name.iter().fold(0, |object, &byte| seed::derive(object, byte.into())))
}

pub struct Classes {
    shape: Shape,
    folder: String,
    /// For each class: its seed, and how many files it and those before it have.
    classes: Vec<(u32, u64)>,
}

impl Classes {
    pub fn new(shape: &Shape, folder: &str) -> Self {
        let mut files = 0;
        let class = |class| {
            let seed = cksum(&format!("{}-{}\n", shape.seed, class_name(class)));
            files += within(shape.files_in_a_class, seed);
            (seed, files)
        };
        Self {
            classes: (0..shape.classes as usize).map(class).collect(),
            shape: shape.clone(),
            folder: folder.into(),
        }
    }

    fn first_of(&self, class: usize) -> u64 {
        class.checked_sub(1).map_or(0, |before| self.classes[before].1)
    }

    fn locate(&self, file: u64) -> (usize, u64) {
        let class = self.classes.partition_point(|class| class.1 <= file);
        (class, file - self.first_of(class))
    }

    fn file_bytes(&self, file: u64) -> u64 {
        let (class, nth) = self.locate(file);
        within(self.shape.file_bytes, advance(self.classes[class].0, DRAWS_FOR_A_FILE * nth + 1))
    }

    fn expected_at(&self, path: &str) -> Option<Expected> {
        let (folder, file) =
            path.split_once('/').map_or((path, None), |(folder, file)| (folder, Some(file)));
        let class = folder.strip_prefix("class")?.parse::<usize>().ok()?.checked_sub(1)?;
        let count = self.classes.get(class)?.1 - self.first_of(class);
        let Some(file) = file else {
            return (folder == class_name(class)).then_some(Expected::Folder);
        };
        let nth =
            file.strip_suffix(".bin")?.rsplit('_').next()?.parse::<u64>().ok()?.checked_sub(1)?;
        let is_sample = nth < count && path == file_name(class, nth);
        is_sample.then(|| self.contents(self.first_of(class) + nth).into())
    }
}

pub const FOLDER: Kind = Kind::of::<Shape>("classes");

impl Purpose for Shape {
    fn recogniser(&self, _: &Path, _: &mut Job) -> Result<Recogniser> {
        let classes = Classes::new(self, "");
        Ok(Box::new(move |name| match name.trim_end_matches(DRAFT_SUFFIX) {
            MANIFEST => Some(Expected::Note),
            _ => classes.expected_at(name),
        }))
    }

    fn check(&self) -> Result<()> {
        Shape::check(self)
    }

    fn seals(&self) -> Vec<String> {
        vec![MANIFEST.into()]
    }

    fn conflict(&self) -> String {
        format!("{} with other settings or another --scale;", self.name)
    }
}

impl Files for Classes {
    fn title(&self) -> &str {
        &self.shape.name
    }

    fn folder(&self) -> &str {
        &self.folder
    }

    fn marker(&self) -> Marker {
        FOLDER.marker(&self.shape)
    }

    fn folders(&self) -> Vec<String> {
        (0..self.classes.len()).map(class_name).collect()
    }

    fn samples(&self) -> u64 {
        self.first_of(self.classes.len())
    }

    fn name(&self, object: u64, out: &mut Vec<u8>) {
        let (class, nth) = self.locate(object);
        out.clear();
        let _ = write!(out, "{}/{}", self.folder, file_name(class, nth));
    }

    fn contents(&self, object: u64) -> Contents {
        let (class, nth) = self.locate(object);
        let payload = payload_of(payload_seed(&self.shape), file_name(class, nth).as_bytes());
        Contents::new(payload, Framing::plain(self.file_bytes(object)))
    }

    fn need(&self) -> Need {
        let files = self.samples();
        let sized = self.samples().min(MOST_FILES_SIZED);
        let bytes: u128 = (0..sized).map(|file| u128::from(self.file_bytes(file))).sum();
        let bytes =
            u64::try_from(bytes * u128::from(files) / u128::from(sized)).unwrap_or(u64::MAX);
        Need { bytes, files: files + self.shape.classes + OWN_FILES }
    }

    fn most_file_bytes(&self) -> u64 {
        self.shape.file_bytes[1]
    }

    fn remedy(&self) -> &'static str {
        "keep fewer classes with --scale"
    }

    fn write_manifest(&self, folder: &OwnedFolder, bytes: u64) -> Result<()> {
        folder.write_note(
            MANIFEST,
            &Manifest { classes: self.shape.clone(), files: self.samples(), bytes },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figures that filperf prints of AiSIO's own imagenetish.
    #[test]
    fn imagenetish_is_aisios() {
        let classes = Classes::new(&Shape::preset("imagenetish").unwrap(), "d");
        assert_eq!(classes.samples(), 1_199_379);
        assert_eq!(
            format!("{:.6}", classes.need().bytes as f64 / 1_199_379.0 / 1024.0),
            "109.862692"
        );
        let mut name = Vec::new();
        classes.name(0, &mut name);
        assert_eq!(name, b"d/class001/class001_00000001.bin");
    }

    #[test]
    fn only_its_own_names_are_recognised() {
        let is_own = Shape::preset("tiktokish")
            .unwrap()
            .recogniser("".as_ref(), &mut Job::default())
            .unwrap();
        assert!(
            ["class032", "class032/class032_00000014.bin"]
                .iter()
                .all(|path| is_own(path).is_some())
        );
        for path in [
            "class033",
            "class32",
            "class000",
            "class001/class001_00000015.bin",
            "class001/class002_00000001.bin",
        ] {
            assert!(is_own(path).is_none(), "{path}");
        }
    }
}
