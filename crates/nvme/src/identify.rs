//! What a controller says of itself and its namespaces.

use feedbench_core::clock::Nanos;

/// The length of every answer to Identify.
pub(crate) const IDENTIFY_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub model: String,
    pub serial: String,
    pub firmware: String,
    /// `vfio-pci`, `uio_pci_generic` or `memory`.
    pub driver: String,
    /// The controller's limit (MDTS) or that of one PRP list, whichever is less.
    pub most_transfer_bytes: u64,
    pub most_queues: usize,
    /// Commands in flight on one queue.
    pub most_depth: usize,
    pub namespaces: Vec<Namespace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Namespace {
    pub id: u32,
    pub blocks: u64,
    pub block_bytes: u32,
    pub metadata_bytes: u16,
}

/// The fields that we use of the Identify Controller data structure.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ControllerData {
    pub serial: String,
    pub model: String,
    pub firmware: String,
    /// MDTS: a power of two of the smallest page. Zero means no limit.
    transfer_exponent: u8,
    /// RTD3E. Zero means that it is not reported.
    pub shutdown_time: Nanos,
    pub highest_namespace: u32,
}

impl ControllerData {
    pub fn parse(data: &[u8]) -> Self {
        Self {
            serial: text(&data[4..24]),
            model: text(&data[24..64]),
            firmware: text(&data[64..72]),
            transfer_exponent: data[77],
            shutdown_time: Nanos::from(u32::from_le_bytes(field(data, 88))) * 1000,
            highest_namespace: u32::from_le_bytes(field(data, 516)),
        }
    }

    pub fn most_transfer_bytes(&self, smallest_page_bytes: usize) -> u64 {
        match self.transfer_exponent {
            exponent @ 1..32 => (smallest_page_bytes as u64) << exponent,
            _ => u64::MAX,
        }
    }
}

impl Namespace {
    /// An inactive namespace, which is described by zeros, gives `None`.
    pub(crate) fn parse(id: u32, data: &[u8]) -> Option<Self> {
        let blocks = u64::from_le_bytes(field(data, 0));
        // FLBAS holds the format's number in two pieces, around a flag.
        let number = usize::from(data[26] & 0x0f | data[26] >> 1 & 0x30);
        let format = &data[128 + 4 * number..];
        let metadata_bytes = u16::from_le_bytes(field(format, 0));
        let block_bytes = 1u32.checked_shl(format[2].into())?;
        (blocks > 0 && block_bytes >= 512).then_some(Self {
            id,
            blocks,
            block_bytes,
            metadata_bytes,
        })
    }
}

pub(crate) fn parse_namespace_list(data: &[u8]) -> Vec<u32> {
    let ids = data.chunks_exact(4).map(|id| u32::from_le_bytes(field(id, 0)));
    ids.take_while(|&id| id != 0).collect()
}

fn field<const N: usize>(data: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| data[offset + index])
}

/// Strings are ASCII padded with spaces, though some controllers pad with zeros.
fn text(bytes: &[u8]) -> String {
    let printable = |&byte: &u8| if byte.is_ascii_graphic() { char::from(byte) } else { ' ' };
    bytes.iter().map(printable).collect::<String>().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(fields: &[(usize, &[u8])]) -> Vec<u8> {
        let mut data = vec![0; IDENTIFY_BYTES];
        for (offset, bytes) in fields {
            data[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        data
    }

    #[test]
    fn a_controller_is_read_from_its_offsets() {
        let parsed = ControllerData::parse(&data(&[
            (0, b"\x4d\x14\x4d\x14S1234567890123456789Some Drive   "),
            (64, b"FW 1.234\x02\x38\x25\x00\x03\x05\x41"),
            (88, &[0x00, 0x12, 0x7a, 0x00]),
            (516, &[0, 1, 0, 0]),
        ]));
        let expected = ControllerData {
            serial: "S1234567890123456789".into(),
            model: "Some Drive".into(),
            firmware: "FW 1.234".into(),
            transfer_exponent: 5,
            shutdown_time: 8_000_000_000,
            highest_namespace: 256,
        };
        assert_eq!(parsed, expected);
        assert_eq!(parsed.most_transfer_bytes(4096), 128 << 10);
        assert_eq!(ControllerData::parse(&data(&[])).most_transfer_bytes(4096), u64::MAX);
    }

    #[test]
    fn a_namespace_has_the_format_that_is_in_use() {
        let in_format = |flbas: u8| {
            let formats: &[u8] = &[0, 0, 9, 0, 8, 0, 12, 0];
            let fields =
                [(0, &[1, 0, 0, 0, 1][..]), (26, &[flbas]), (128, formats), (196, &[0, 0, 13])];
            Namespace::parse(3, &data(&fields)).map(|n| (n.blocks, n.block_bytes, n.metadata_bytes))
        };
        assert_eq!(in_format(0x00), Some((0x1_0000_0001, 512, 0)));
        assert_eq!(in_format(0x11), Some((0x1_0000_0001, 4096, 8)));
        assert_eq!(in_format(0x21), Some((0x1_0000_0001, 8192, 0)));
        assert_eq!(in_format(0x02), None);
        assert_eq!(Namespace::parse(3, &data(&[])), None);
    }

    #[test]
    fn the_list_of_namespaces_ends_at_a_zero() {
        assert_eq!(parse_namespace_list(&data(&[(0, &[1]), (4, &[2, 1]), (12, &[9])])), [1, 258]);
    }
}
