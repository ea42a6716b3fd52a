//! Detects watermarks in language-model text, with exact p-values and no model or GPU.
//!
//! One [`Key`] drives both the [`Marker`] and the [`Detector`], so the two cannot drift apart.
//!
//! ```
//! use wmrs::{Detector, Input, Interrupt, Key, Marker, Options, Status};
//!
//! let key = Key::generate("vocab_size = 1000".parse()?)?;
//!
//! // A stand-in for a language model: it always takes the first unused green token.
//! let marker = Marker::new(&key)?;
//! let mut ids = vec![1_i64, 2];
//! let mut mask = [0_u8; 1000 / 8];
//! while ids.len() < 50 {
//!     marker.mask(&ids, 1000, &mut mask)?;
//!     let green = |id: &i64| mask[*id as usize / 8] >> (id % 8) & 1 == 1;
//!     ids.extend((0..1000).filter(green).find(|id| !ids.contains(id)));
//! }
//!
//! let detector = Detector::new(&key, Options::default())?;
//! let verdict = detector.detect(Input::WideIds(&ids), None, &Interrupt::default())?;
//! assert_eq!(verdict.status, Status::Watermarked);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod bands;
mod detect;
mod error;
mod key;
pub mod lexical;
pub mod limits;
mod mark;
mod parallel;
mod reward;
pub mod rng;
pub mod scan;
mod schemes;
mod simd;
pub mod stats;
pub mod text;
pub mod zero;

pub use detect::{
    Count, Detector, ExplainedToken, Explanation, Input, Options, Role, Score, Span, Status,
    Threshold, Verdict,
};
pub use error::{Error, Result};
pub use key::{Key, SchemeName};
pub use mark::Marker;
pub use parallel::Interrupt;
pub use reward::{Rewarder, Written};
