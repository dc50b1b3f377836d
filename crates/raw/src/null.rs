//! Completes every command at the next look, which shows what the loop itself can do.

use crate::path::{Command, Ended, Path};

#[derive(Default)]
pub struct Null(Vec<(u32, Command)>);

impl Path for Null {
    #[inline]
    fn submit(&mut self, slot: u32, command: Command) {
        self.0.push((slot, command));
    }

    #[inline]
    fn exchange(&mut self, ended: &mut Ended) -> std::io::Result<()> {
        // Or the compiler would spare the loop the work of making the commands.
        std::hint::black_box(&mut self.0).drain(..).for_each(|(slot, _)| ended.push(slot, None));
        Ok(())
    }

    fn buffer(&mut self, _: u32) -> &mut [u8] {
        &mut []
    }
}
