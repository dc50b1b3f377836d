//! An index as a search needs it: where each node lies, and the compressed vectors in memory.

use crate::build::{BLOCK_BYTES, NODES};
use crate::codes::{self, Codebook};
use crate::{Watch, squared_distance};
use diskann_disk::data_model::GraphHeader;
use diskann_vector::distance::Distance;
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use hashbrown::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

/// The header follows two counts, which only the C++ version reads.
const HEADER_OFFSET: usize = 8;

pub struct Index {
    pub vectors: u32,
    pub dimension: usize,
    /// Every search starts at this node.
    pub medoid: u32,
    /// A node is its vector, the number of its links, and room for all of them.
    pub node_bytes: usize,
    pub(crate) codebook: Codebook,
    pub(crate) codes: Box<[u8]>,
    pub(crate) distance: Distance<f32, f32>,
    file: File,
    name: String,
}

/// Nodes that are held in memory.
#[derive(Default)]
pub struct NodeCache {
    places: HashMap<u32, usize>,
    /// The nodes are stored as words, so that each node's vector is aligned.
    nodes: Vec<u32>,
    node_words: usize,
}

impl NodeCache {
    #[inline]
    pub fn get(&self, id: u32) -> Option<&[u8]> {
        let place = self.places.get(&id)?;
        Some(bytemuck::cast_slice(&self.nodes[place * self.node_words..][..self.node_words]))
    }

    pub fn bytes(&self) -> u64 {
        4 * self.nodes.len() as u64
    }
}

impl Index {
    pub fn open(folder: &Path, vectors: u64, watch: &Arc<Watch>) -> Result<Self> {
        let path = folder.join(NODES);
        let mut block = [0; BLOCK_BYTES as usize];
        let file = watch.blocking(|| {
            File::open(&path).and_then(|file| file.read_exact_at(&mut block, 0).map(|()| file))
        });
        let file = file.map_err(|error| Operation::Read.error(path.display(), &error))?;
        let (codebook, codes) = codes::read(folder, vectors, watch)?;
        let dimension = codebook.dimension();
        let name = path.display().to_string();
        let size = file.metadata().map_or(0, |found| found.len());
        let header = GraphHeader::try_from(&block[HEADER_OFFSET..]).ok();
        let fitting = header.as_ref().map(GraphHeader::metadata).filter(|found| {
            (found.num_pts, found.dims, found.disk_index_file_size) == (vectors, dimension, size)
                && found.medoid < vectors
                && (4 * dimension as u64 + 4..size).contains(&found.node_len)
                && found.node_len % 4 == 0
        });
        let Some(found) = fitting else { return Err(damaged(&name, "its header does not fit it")) };
        let medoid = found.medoid as u32;
        let node_bytes = found.node_len as usize;
        let distance = squared_distance(dimension);
        Ok(Self {
            vectors: vectors as u32,
            dimension,
            medoid,
            node_bytes,
            codebook,
            codes,
            distance,
            file,
            name,
        })
    }

    /// Writes a vector near the one that has this id, from what is in memory.
    pub fn approximate(&self, id: u32, out: &mut [f32]) {
        let code_bytes = self.codebook.code_bytes();
        self.codebook.decode(&self.codes[id as usize * code_bytes..][..code_bytes], out);
    }

    /// Small nodes share a block, and large ones start on one.
    #[inline]
    pub fn offset_of(&self, id: u32) -> u64 {
        let id = u64::from(id);
        let node_bytes = self.node_bytes as u64;
        let stride = node_bytes.next_multiple_of(BLOCK_BYTES);
        let together = stride / node_bytes;
        BLOCK_BYTES + id / together * stride + id % together * node_bytes
    }

    /// Returns a node's vector and links.
    #[inline]
    pub fn parse<'a>(&self, id: u32, node: &'a [u8]) -> Result<(&'a [f32], &'a [u32])> {
        let (vector, links) =
            bytemuck::cast_slice::<u8, u32>(&node[..self.node_bytes]).split_at(self.dimension);
        match links[1..].get(..links[0] as usize) {
            Some(links)
                if !links.is_empty()
                    && links.iter().fold(0, |most, &link| link.max(most)) < self.vectors =>
            {
                Ok((bytemuck::cast_slice(vector), links))
            }
            _ => Err(self.damaged(id)),
        }
    }

    pub(crate) fn damaged(&self, id: u32) -> Error {
        damaged(&self.name, &format!("node {id}, at offset {}, makes no sense", self.offset_of(id)))
    }

    /// Reads the `count` nodes that lie fewest links from the medoid. Searches pass them most often.
    pub fn cache(&self, count: u64, watch: &Watch) -> Result<NodeCache> {
        let count = count.min(self.vectors.into()) as usize;
        let node_words = self.node_bytes / 4;
        let mut ids = vec![self.medoid];
        ids.truncate(count);
        let mut places: HashMap<u32, usize> = ids.iter().map(|&id| (id, 0)).collect();
        let mut nodes = vec![0; count * node_words];
        for (place, node) in nodes.chunks_mut(node_words).enumerate() {
            // The remaining nodes are unreachable from the medoid, so no search needs them.
            let Some(&id) = ids.get(place) else { break };
            let node = bytemuck::cast_slice_mut(node);
            watch.check()?;
            watch.reach(place as u64, count as u64);
            let read = watch.blocking(|| self.file.read_exact_at(node, self.offset_of(id)));
            read.map_err(|error| Operation::Read.error(&self.name, &error))?;
            for &link in self.parse(id, node)?.1 {
                if ids.len() < count && places.try_insert(link, ids.len()).is_ok() {
                    ids.push(link);
                }
            }
        }
        Ok(NodeCache { places, nodes, node_words })
    }
}

fn damaged(name: &str, why: &str) -> Error {
    Error::failed(format!(
        "{name} is damaged: {why}; run `vectordb datagen --verify` to build it again"
    ))
}
