//! Lexicons: what wmrs writes for one reads back the same, and it can mark its own words.
#![no_main]

use wmrs::lexical::LexicalMarker;
use wmrs::{Input, Options};
use wmrs_fuzz::{check_verdict, lexical_key};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(key) = lexical_key("group", data) else {
        return;
    };
    let again = lexical_key("group", key.attachment()).unwrap();
    assert_eq!(again.attachment(), key.attachment());
    let text = String::from_utf8_lossy(data).replace([',', '\t', '/', ':'], " ");
    let marker = LexicalMarker::new(&key).unwrap();
    let marked = marker.mark(&text);
    assert_eq!(marker.mark(&marked), marked);
    check_verdict(&key, Options::default(), Input::Text(&marked));
});
