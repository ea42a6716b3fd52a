//! Key files: one that opens can be saved and opened again, and gives a verdict.
#![no_main]

use wmrs::{Input, Key, Options};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // With its attachment in memory, a key reads no file that the fuzzer names.
    let open = |text: &str| Key::from_parts(text.parse::<toml::Table>().ok()?, b"big,large").ok();
    let Some(key) = open(text) else { return };
    let saved = key.secret_fields().to_string();
    assert_eq!(open(&saved).unwrap().secret_fields(), key.secret_fields());
    let ids: Vec<u32> = (0..24).map(|at| at * at % 13).collect();
    wmrs_fuzz::check_verdict(&key, Options::default(), Input::Ids(&ids));
});
