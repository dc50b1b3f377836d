//! The reference's file names, computed and never listed: `train/[07/]img_0042_of_7200.npz`.

use super::plan::{Dataset, Format};

#[derive(Clone, Debug)]
pub struct Naming {
    /// Ends in a slash.
    folder: String,
    subfolders: u64,
    subfolder_width: usize,
    before_index: String,
    index_width: usize,
    after_index: String,
}

fn digits(number: u64) -> usize {
    number.checked_ilog10().map_or(1, |log| log as usize + 1)
}

#[inline]
fn push_padded(mut number: u64, width: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + width, b'0');
    for digit in out[start..].iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
}

/// `folder/name`, or `name` alone if the folder is the root.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

impl Naming {
    /// The samples of a dataset in `folder`.
    pub fn samples(dataset: &Dataset, folder: &str) -> Self {
        Self {
            folder: join(folder, "train/"),
            subfolders: dataset.subfolders,
            subfolder_width: digits(dataset.subfolders),
            before_index: format!("{}_", dataset.file_prefix),
            index_width: digits(dataset.files),
            after_index: format!("_of_{}.{}", dataset.files, dataset.format.extension()),
        }
    }

    /// The index files. Megatron's lie beside their data, and those of TFRecords have no subfolders.
    pub fn indexes(dataset: &Dataset, folder: &str) -> Self {
        let samples = Self::samples(dataset, folder);
        if dataset.format == Format::Tokens {
            return Self { after_index: format!("_of_{}.idx", dataset.files), ..samples };
        }
        let folder = join(folder, "index/train/");
        let after_index = samples.after_index + ".idx";
        Self { folder, subfolders: 0, after_index, ..samples }
    }

    /// Replaces `out` with the name of file `index`.
    #[inline]
    pub fn write(&self, index: u64, out: &mut Vec<u8>) {
        out.clear();
        out.extend_from_slice(self.folder.as_bytes());
        if self.subfolders > 1 {
            push_padded(index % self.subfolders, self.subfolder_width, out);
            out.push(b'/');
        }
        out.extend_from_slice(self.before_index.as_bytes());
        push_padded(index, self.index_width, out);
        out.extend_from_slice(self.after_index.as_bytes());
    }

    pub fn name(&self, index: u64) -> String {
        let mut name = Vec::new();
        self.write(index, &mut name);
        String::from_utf8_lossy(&name).into_owned()
    }

    pub fn subfolders(&self) -> impl Iterator<Item = String> {
        let count = if self.subfolders > 1 { self.subfolders } else { 0 };
        (0..count).map(|n| format!("{}{n:0width$}", self.folder, width = self.subfolder_width))
    }

    pub fn is_subfolder(&self, path: &str) -> bool {
        let name =
            path.strip_prefix(&self.folder).filter(|name| name.len() == self.subfolder_width);
        self.subfolders > 1
            && name.and_then(|n| n.parse::<u64>().ok()).is_some_and(|n| n < self.subfolders)
    }

    /// The index of the file that has exactly this name.
    pub fn index_of(&self, path: &str) -> Option<u64> {
        let index = path.strip_suffix(&self.after_index)?.rsplit('_').next()?.parse().ok()?;
        (self.name(index) == path).then_some(index)
    }
}

/// The prefix, the number of files and the extension in one of the reference's names.
pub fn parse(file_name: &str) -> Option<(&str, u64, &str)> {
    let (stem, extension) = file_name.rsplit_once('.')?;
    let (start, total) = stem.rsplit_once("_of_")?;
    let (prefix, index) = start.rsplit_once('_')?;
    let total = total.parse().ok()?;
    (index.parse::<u64>().ok()? < total).then_some((prefix, total, extension))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::training::plan::Format;

    #[test]
    fn names_are_padded_as_the_references_generator_pads_them() {
        let format = Format::Tfrecord;
        let file_prefix = "img".to_string();
        let mut dataset = Dataset { format, files: 1000, file_prefix, ..Dataset::default() };
        assert_eq!(Naming::samples(&dataset, "m").name(42), "m/train/img_0042_of_1000.tfrecord");
        dataset.subfolders = 10;
        let naming = Naming::samples(&dataset, "");
        assert_eq!(naming.name(42), "train/02/img_0042_of_1000.tfrecord");
        assert_eq!(naming.index_of("train/02/img_0042_of_1000.tfrecord"), Some(42));
        assert_eq!(naming.index_of("train/03/img_0042_of_1000.tfrecord"), None);
        let index = Naming::indexes(&dataset, "m").name(42);
        assert_eq!(index, "m/index/train/img_0042_of_1000.tfrecord.idx");
        assert_eq!(parse("my_img_0042_of_1000.npz"), Some(("my_img", 1000, "npz")));
        assert_eq!(parse("cat.jpeg"), None);
    }
}
