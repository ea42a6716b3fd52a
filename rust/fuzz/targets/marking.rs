//! Lexical marking. The first byte picks the mode, and the size of a stream's pieces.
#![no_main]

use wmrs_fuzz::{MARKERS, spelled};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, content @ ..] = data else { return };
    let (marker, text) = (&MARKERS[usize::from(choice % 2)], spelled(content));
    let marked = marker.mark(&text);
    assert_eq!(marker.mark(&marked), marked, "marking again: {text:?}");

    let (mut stream, mut streamed) = (marker.stream(), String::new());
    let chars: Vec<char> = text.chars().collect();
    for piece in chars.chunks(usize::from(choice / 2 % 16) + 1) {
        streamed += &stream.push(&String::from_iter(piece));
    }
    assert_eq!(streamed + &stream.finish(), marked, "streaming: {text:?}");
});
