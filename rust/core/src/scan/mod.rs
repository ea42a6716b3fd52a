//! The per-byte and per-token work of scanning a corpus.
//!
//! A [`ChunkReader`] cuts files into [`Chunk`]s of whole records, [`Chunk::parse`] finds their
//! documents, a [`Scanner`] scores those, and [`rows`] writes the results. The last three can run
//! on any number of threads. Ordering, checkpoints and totals are the caller's.

mod csv;
mod decoys;
mod jsonl;
mod pool;
mod reader;
mod rewrite;
pub mod rows;
mod scanner;
mod stream;
mod syntax;
mod table;
mod wet;

pub use decoys::DECOYS;
pub use pool::Pool;
pub use reader::{Chunk, ChunkReader, Piece, Source};
pub use scanner::{Finding, ScanOptions, Scanned, Scanner};
pub use stream::Bytes;
pub use syntax::Format;
pub use table::{Fields, Table, TextColumn};
