//! A user's own files as samples. Files that share a stem are one, such as an image and its caption.

use feedbench_harness::listing::{LeftOut, Listing};
use std::ops::Range;

const LONGEST_EXTENSION: usize = 8;
/// So many files of one stem are the parts of a split file, and not what one step reads together.
const MOST_FILES_A_SAMPLE: usize = 16;

/// The name without its extensions. What holds a number, as in `cat.7.jpg`, tells samples apart.
fn stem(mut name: &[u8]) -> &[u8] {
    let mut is_last = true;
    while let Some(dot) = name.iter().rposition(|&byte| byte == b'.') {
        let extension = &name[dot + 1..];
        let fits = |byte: &u8| byte.is_ascii_alphabetic() || is_last && byte.is_ascii_digit();
        if extension.len() > LONGEST_EXTENSION
            || !extension.iter().all(fits)
            || !extension.iter().any(u8::is_ascii_alphabetic)
        {
            break;
        }
        name = &name[..dot];
        is_last = false;
    }
    name
}

pub struct Samples {
    listing: Listing,
    /// The listing's files, in the order of their samples.
    files: Vec<u64>,
    /// Where each sample begins among those, and where the last one ends.
    starts: Vec<u64>,
}

impl Samples {
    pub fn new(listing: Listing) -> Self {
        let stem_of = |&file: &u64| stem(listing.names.name(file));
        let mut files: Vec<u64> = (0..listing.names.count()).collect();
        files.sort_by_key(stem_of);
        let mut starts = vec![0];
        let mut end = 0;
        for group in files.chunk_by(|a, b| stem_of(a) == stem_of(b)) {
            for sample in
                group.chunks(if group.len() > MOST_FILES_A_SAMPLE { 1 } else { group.len() })
            {
                end += sample.len() as u64;
                starts.push(end);
            }
        }
        Self { listing, files, starts }
    }

    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    pub fn left_out(&self) -> LeftOut {
        self.listing.left_out
    }

    pub fn count(&self) -> u64 {
        self.starts.len() as u64 - 1
    }

    #[inline]
    pub fn files_of(&self, samples: Range<u64>) -> Range<u64> {
        self.starts[samples.start as usize]..self.starts[samples.end as usize]
    }

    #[inline]
    pub fn name(&self, file: u64) -> &[u8] {
        self.listing.names.name(self.files[file as usize])
    }

    pub fn file_bytes(&self, file: u64) -> u64 {
        self.listing.sizes[self.files[file as usize] as usize]
    }

    pub fn sample_bytes(&self, sample: u64) -> u64 {
        self.files_of(sample..sample + 1).map(|file| self.file_bytes(file)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(names: &str) -> String {
        let mut listing = Listing::default();
        names.split(' ').for_each(|name| listing.names.push(name.as_bytes()));
        listing.names.sort();
        let samples = Samples::new(listing);
        let joined = |sample| {
            let files = samples.files_of(sample..sample + 1);
            files.map(|it| String::from_utf8_lossy(samples.name(it))).collect::<Vec<_>>().join("+")
        };
        (0..samples.count()).map(joined).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn files_that_share_a_stem_are_one_sample() {
        for samples in [
            "a.jpg+a.jpg.json+a.seg.png+a.txt b.mp4+b.wav",
            "a.jpg+a.txt a.k1.jpg",
            "cat.0.jpg+cat.0.txt cat.1.jpg",
            "1.2.840.5.dcm 1.2.840.6.dcm",
            "cat/1.jpg dog/1.jpg",
            "shard.001 shard.002",
            "v.old/a v.old/b",
        ] {
            assert_eq!(grouped(&samples.replace('+', " ")), samples);
        }
        let parts: Vec<String> = ('a'..='z').map(|letter| format!("data.tar.a{letter}")).collect();
        assert_eq!(grouped(&parts.join(" ")), parts.join(" "));
    }
}
