//! Submission queue entries, as the NVMe base specification lays them out.

pub(crate) const WRITE: u8 = 0x01;
pub(crate) const READ: u8 = 0x02;

const DELETE_SUBMISSION_QUEUE: u8 = 0x00;
const CREATE_SUBMISSION_QUEUE: u8 = 0x01;
const DELETE_COMPLETION_QUEUE: u8 = 0x04;
const CREATE_COMPLETION_QUEUE: u8 = 0x05;
const IDENTIFY: u8 = 0x06;
const SET_FEATURES: u8 = 0x09;

const NUMBER_OF_QUEUES: u64 = 0x07;
const PHYSICALLY_CONTIGUOUS: u64 = 1;

/// What Identify is to describe (CNS).
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Namespace = 0,
    Controller = 1,
    ActiveNamespaces = 2,
}

#[derive(Default)]
pub(crate) struct Command {
    pub opcode: u8,
    pub id: u16,
    pub namespace: u32,
    pub prps: [u64; 2],
    /// Dword 10, with dword 11 above it.
    pub argument: u64,
    pub dword_12: u32,
}

impl Command {
    #[inline(always)]
    pub fn encode(&self) -> [u64; 8] {
        let Self { opcode, id, namespace, prps, argument, dword_12 } = *self;
        let head = u64::from(opcode) | u64::from(id) << 16 | u64::from(namespace) << 32;
        [head, 0, 0, prps[0], prps[1], argument, dword_12.into(), 0]
    }

    fn admin(opcode: u8, address: u64, dword_10: u64, dword_11: u64) -> Self {
        Self { opcode, prps: [address, 0], argument: dword_10 | dword_11 << 32, ..Self::default() }
    }

    pub fn identify(subject: Subject, namespace: u32, address: u64) -> Self {
        Self { namespace, ..Self::admin(IDENTIFY, address, subject as u64, 0) }
    }

    /// Both counts start from zero, and 0xffff is not allowed.
    pub fn ask_for_all_queues() -> Self {
        Self::admin(SET_FEATURES, 0, NUMBER_OF_QUEUES, 0xfffe_fffe)
    }

    /// The queue raises no interrupts.
    pub fn create_completion_queue(id: u16, entries: usize, address: u64) -> Self {
        Self::admin(CREATE_COMPLETION_QUEUE, address, shape(id, entries), PHYSICALLY_CONTIGUOUS)
    }

    /// Its commands complete on the completion queue of the same id.
    pub fn create_submission_queue(id: u16, entries: usize, address: u64) -> Self {
        let link = u64::from(id) << 16 | PHYSICALLY_CONTIGUOUS;
        Self::admin(CREATE_SUBMISSION_QUEUE, address, shape(id, entries), link)
    }

    pub fn delete_submission_queue(id: u16) -> Self {
        Self::admin(DELETE_SUBMISSION_QUEUE, 0, id.into(), 0)
    }

    pub fn delete_completion_queue(id: u16) -> Self {
        Self::admin(DELETE_COMPLETION_QUEUE, 0, id.into(), 0)
    }
}

fn shape(id: u16, entries: usize) -> u64 {
    (entries as u64 - 1) << 16 | u64::from(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_lie_in_their_dwords() {
        assert_eq!(
            Command::create_submission_queue(3, 129, 0x7000).encode(),
            [0x01, 0, 0, 0x7000, 0, 0x0003_0001_0080_0003, 0, 0]
        );
        let read =
            Command { opcode: READ, id: 5, namespace: 2, prps: [8, 9], argument: 77, dword_12: 7 };
        assert_eq!(read.encode(), [0x0000_0002_0005_0002, 0, 0, 8, 9, 77, 7, 0]);
    }
}
