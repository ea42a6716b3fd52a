//! Normalisers, and the way from tokens back to the text. The first byte picks the passes.
#![no_main]

use std::sync::LazyLock;

use wmrs::{Input, Key, Options};

const PASSES: [&str; 5] = ["default", "unwrap", "unicode", "homoglyphs", "truecase"];

static KEY: LazyLock<Key> = LazyLock::new(|| {
    let root = env!("CARGO_MANIFEST_DIR");
    Key::load(format!("{root}/../../tests/formats/key-1.toml")).unwrap()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, content @ ..] = data else { return };
    let chosen = (0..PASSES.len()).filter(|bit| choice >> bit & 1 == 1);
    let names: Vec<_> = chosen.map(|bit| PASSES[bit]).chain(["none"]).collect();
    let text = match choice {
        ..128 => wmrs_fuzz::spelled(content),
        _ => String::from_utf8_lossy(content).into(),
    };
    let options = Options {
        normalizer: Some(names.join(",").parse().unwrap()),
        ..Options::default()
    };
    wmrs_fuzz::check_verdict(&KEY, options, Input::Text(&text));
});
