//! Tail probabilities, in log space so that strong evidence never rounds to zero.

mod binomial;
mod correlation;
mod law;
mod null;
mod passages;

pub use binomial::binomial_ln_tail;
pub use correlation::pearson;
pub use null::Null;
pub(crate) use passages::PassageSearch;
