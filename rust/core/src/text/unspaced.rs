//! Finds the words of scripts that put no spaces between them.

use icu_segmenter::WordSegmenter;
use jieba_rs::Jieba;
use once_cell::race::OnceBox;

fn is_han(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Han, kana, Thai, Lao, Myanmar and Khmer.
pub(crate) fn is_unspaced(c: char) -> bool {
    c >= '\u{e00}'
        && (is_han(c)
            || matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3041}'..='\u{30ff}'))
}

/// Where each word of `run` starts, and then its end.
pub(crate) fn boundaries(run: &str) -> Vec<usize> {
    // ICU takes the longest word from the left, which jieba's word frequencies do better.
    if run.contains(|c| is_unspaced(c) && !is_han(c)) {
        let segmenter = WordSegmenter::new_dictionary(Default::default());
        return segmenter.segment_str(run).collect();
    }
    static CHINESE: OnceBox<Jieba> = OnceBox::new();
    let words = CHINESE
        .get_or_init(|| Box::new(Jieba::new()))
        .cut(run, false);
    let starts = words.iter().map(|word| word.byte_start);
    starts.chain([run.len()]).collect()
}
