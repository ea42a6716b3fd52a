//! Sentence splitting: the units are in order, and no re-flowing of the lines changes them.
#![no_main]

use wmrs::zero::{canonical, paper_units, sentences};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = wmrs_fuzz::spelled(data);
    let joined = canonical(&text).unwrap();
    assert_eq!(canonical(&text.replace(' ', "\r\n")).unwrap(), joined);
    let mut rest = joined.as_str();
    for unit in sentences(&joined) {
        assert!(!unit.is_empty());
        rest = rest.split_once(unit).unwrap().1;
    }
    paper_units(&text).unwrap();
});
