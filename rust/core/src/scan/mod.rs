//! Scanning corpora.
