//! Band tables: one that opens is written back the same, and gives a verdict.
#![no_main]

use wmrs::bands::BandTable;
use wmrs::{Input, Options};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(table) = BandTable::from_bytes(data) else {
        return;
    };
    let written = table.to_bytes(Default::default()).unwrap();
    assert!(BandTable::from_bytes(&written).unwrap() == table);
    let key = wmrs_fuzz::key_with("scheme = 'bands'\nbands = 'table'", data).unwrap();
    wmrs_fuzz::check_verdict(&key, Options::default(), Input::Ids(&[0, 1, 1, 0, 1]));
});
