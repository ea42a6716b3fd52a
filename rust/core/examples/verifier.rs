//! A verifier inside a Rust program. It answers each line of stdin with a line of JSON.
//!
//! ```sh
//! echo "Some text to test." | cargo run --release --example verifier -- examples/key.toml
//! ```

use std::error::Error;
use std::io::{self, Write};

use serde_json::json;
use wmrs::{Detector, Input, Interrupt, Key, Options};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: verifier KEY")?;
    // Build it once: it holds the parsed tokenizer, and any number of threads can share it.
    let detector = Detector::new(&Key::load(path)?, Options::default())?;

    for line in io::stdin().lines() {
        // Scores would let a caller learn the green lists, so only the status goes out.
        let answer = match detector.detect(Input::Text(&line?), None, &Interrupt::default()) {
            Ok(verdict) => json!({"status": verdict.status, "key": detector.key().id()}),
            Err(error) => json!({"error": error.to_string()}),
        };
        writeln!(io::stdout(), "{answer}")?;
    }
    Ok(())
}
