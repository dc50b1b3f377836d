//! The names of completion statuses.

pub(crate) const LBA_OUT_OF_RANGE: u16 = 0x80;

/// Names a status field without its phase bit, as in "LBA out of range (0x80)". The number is the
/// status code with its type above it; the bits that advise on retrying are left out.
pub fn describe_status(status: u16) -> String {
    let code = status & 0x7ff;
    let name = match code {
        0x00 => "success",
        0x01 => "invalid command opcode",
        0x02 => "invalid field in command",
        0x03 => "command ID conflict",
        0x04 => "data transfer error",
        0x05 => "aborted for loss of power",
        0x06 => "internal error",
        0x07 => "abort requested",
        0x08 => "aborted as its queue was deleted",
        0x0b => "invalid namespace or format",
        0x0c => "command sequence error",
        0x13 => "invalid PRP offset",
        0x15 => "operation denied",
        0x1d => "sanitize in progress",
        0x20 => "namespace is write protected",
        0x21 => "command interrupted",
        0x22 => "transient transport error",
        LBA_OUT_OF_RANGE => "LBA out of range",
        0x81 => "capacity exceeded",
        0x82 => "namespace not ready",
        0x83 => "reservation conflict",
        0x84 => "format in progress",
        0x100 => "invalid completion queue",
        0x101 => "invalid queue identifier",
        0x102 => "invalid queue size",
        0x10a => "invalid format",
        0x10c => "invalid queue deletion",
        0x180 => "conflicting attributes",
        0x181 => "invalid protection information",
        0x182 => "write to a read-only range",
        0x280 => "write fault",
        0x281 => "unrecovered read error",
        0x282 => "end-to-end guard check error",
        0x283 => "end-to-end application tag check error",
        0x284 => "end-to-end reference tag check error",
        0x285 => "compare failure",
        0x286 => "access denied",
        0x287 => "deallocated or unwritten block",
        _ => match code >> 8 {
            0 => "generic error",
            1 => "command-specific error",
            2 => "media or data integrity error",
            3 => "path error",
            7 => "vendor-specific error",
            _ => "unknown error",
        },
    };
    format!("{name} ({code:#04x})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_named_by_its_type_and_code_alone() {
        assert_eq!(describe_status(0x4080), "LBA out of range (0x80)");
        assert_eq!(describe_status(0x2281), "unrecovered read error (0x281)");
        assert_eq!(describe_status(0x7c1), "vendor-specific error (0x7c1)");
    }
}
