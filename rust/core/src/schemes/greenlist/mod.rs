//! Green lists: wmrs's own, and those of the tools that draw them with torch's generator.

mod answers;
mod cpu_lists;
mod cuda_lists;
mod memo;
mod native;
mod peer;
mod rows;
mod seeding;
mod words;

pub(crate) use native::{BATCH, CIPHER_WIDTH, Native, NativeSettings, Purpose};
pub(crate) use peer::{Peer, PeerSettings};
pub(crate) use seeding::{Dialect, Prf};
