//! Completes every command at the next poll, which shows what the loop itself can do.

use crate::engine::{Command, Completions, Engine};

#[derive(Default)]
pub struct Null(Vec<(u32, Command)>);

impl Engine for Null {
    #[inline]
    fn submit(&mut self, slot: u32, command: Command) {
        self.0.push((slot, command));
    }

    #[inline]
    fn poll(&mut self, completions: &mut Completions) -> std::io::Result<()> {
        // Without `black_box`, the compiler would spare the loop the work of making the commands.
        std::hint::black_box(&mut self.0)
            .drain(..)
            .for_each(|(slot, _)| completions.push(slot, None));
        Ok(())
    }

    fn buffer(&mut self, _: u32) -> &mut [u8] {
        &mut []
    }
}
