//! Tail probabilities, in log space so that strong evidence never rounds to zero.

mod binomial;
mod passages;

pub use binomial::{binomial_ln_tail, binomial_z};
pub(crate) use passages::PassageSearch;
