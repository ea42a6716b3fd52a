//! The zero-watermark: compares texts by sketches of their sentences, with no key and no change.

mod align;
mod matrix;
mod search;
mod sentences;
mod sketch;

pub use align::{Alignment, Pair, align};
pub use matrix::{MATRIX_UNITS, adjacency, aligned_pearson, packed_adjacency};
pub use search::{Hit, search};
pub use sentences::{SPLITTER_VERSION, canonical, paper_units, sentences};
pub use sketch::{SKETCH_BYTES, Sketch, sketches};
