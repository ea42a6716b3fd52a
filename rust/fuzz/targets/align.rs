//! Alignment: no unit is in two pairs, and none adds more than a copied one does.
#![no_main]

use std::collections::HashSet;

use wmrs::Interrupt;
use wmrs::zero::{Sketch, align};

libfuzzer_sys::fuzz_target!(|texts: (Vec<u16>, Vec<u16>)| {
    // Each bit fills two bytes, so that units are often near each other.
    let sketch = |bits: u16| -> Sketch {
        std::array::from_fn(|at| if bits >> (at / 2) & 1 == 1 { 0xff } else { 0 })
    };
    let [a, b] = [texts.0, texts.1].map(|units| Vec::from_iter(units.into_iter().map(sketch)));
    let found = align(&a, &b, &Interrupt::default()).unwrap();
    assert!((0.0..=4.0 * a.len().min(b.len()) as f64).contains(&found.score));
    assert!(found.pairs.is_sorted_by(|x, y| x.a < y.a));
    let mut seen = HashSet::new();
    for pair in found.pairs {
        assert!(pair.a < a.len() && pair.b < b.len() && seen.insert(pair.b));
    }
});
