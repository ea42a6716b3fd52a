//! Tail probabilities, in log space so that strong evidence never rounds to zero.

mod binomial;
mod correlation;
mod gamma;
mod law;
mod lists;
mod null;
mod passages;
mod statistic;

pub use binomial::binomial_ln_tail;
pub use correlation::pearson;
pub use gamma::gamma_ln_tail;
pub(crate) use lists::green_chance;
pub use null::Null;
pub(crate) use passages::PassageSearch;
pub(crate) use statistic::Statistic;
