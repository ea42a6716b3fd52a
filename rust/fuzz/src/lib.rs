//! What the fuzz targets share.

use std::sync::LazyLock;

use wmrs::lexical::LexicalMarker;
use wmrs::{Detector, Input, Interrupt, Key, Options};

const LEXICON: &str = "huge,enormous,immense\noften,frequently\nhonest,truthful\n\
    color/colors,colour/colours\nßtraße,weg\n高兴,开心,快乐\n[phrases]\nhonest work\nso very huge";

/// What the bytes from 128 up stand for. Random bytes would hardly ever spell these.
const PIECES: &str = " huge| enormous| immense|Huge|Enormous| often| frequently| honest| truthful|\
    colors|Weg| work| so very| a| an|A |An | the| not| The|. |, |\n\n|\r\n|```|~~~|    |\n> |\n- |\
    \n# |http://|www.|.com|](|<b>|</b>|<code>|</code>|<!--|-->|$$|“|”|‘|’|«|»|「|」|高兴|开心|快乐|\
    我|很|。|，|—|…|é|e\u{301}|\u{301}|İ|ß|ǆ|ﬁ|а|о|ο|Ａ|𝐚|😀|ᄒ\u{1161}|ก|\u{a0}|\u{ad}|\u{85}|\
    \u{200b}|\u{200d}|\u{202e}|\u{2028}|\u{3000}|\u{feff}|▁|Dr. |<unk>| one two three four five";

/// Text that is dense in lexicon words, markup and awkward Unicode.
pub fn spelled(bytes: &[u8]) -> String {
    static SPLIT: LazyLock<Vec<&str>> = LazyLock::new(|| PIECES.split('|').collect());
    let mut text = String::new();
    for &byte in bytes {
        match byte.checked_sub(128) {
            Some(index) => text += SPLIT[usize::from(index) % SPLIT.len()],
            None => text.push(byte.into()),
        }
    }
    text
}

/// A key with a fixed secret, these further lines of TOML, and this lexicon or band table.
pub fn key_with(lines: &str, attachment: &[u8]) -> wmrs::Result<Key> {
    let fields = format!("secret = '{}'\n{lines}", "5e".repeat(32));
    Key::from_parts(fields.parse().unwrap(), attachment)
}

/// An English key with this lexicon.
pub fn lexical_key(mode: &str, lexicon: &[u8]) -> wmrs::Result<Key> {
    let lines = format!("scheme = 'lexical'\nlanguage = 'en'\nspellings = true\nmode = '{mode}'");
    key_with(&lines, lexicon)
}

/// A marker for each mode, with the words that [`spelled`] writes.
pub static MARKERS: LazyLock<[LexicalMarker; 2]> = LazyLock::new(|| {
    ["group", "context"]
        .map(|mode| LexicalMarker::new(&lexical_key(mode, LEXICON.as_bytes()).unwrap()).unwrap())
});

/// Checks that a key gives a sound verdict, with tokens that lie in the text, or else refuses.
pub fn check_verdict(key: &Key, options: Options, input: Input<'_>) {
    let (detector, interrupt) = (Detector::new(key, options).unwrap(), Interrupt::default());
    let Ok(explained) = detector.explain(input, None, &interrupt) else {
        return;
    };
    let verdict = detector.detect(input, None, &interrupt).unwrap();
    assert_eq!(verdict, explained.verdict);
    assert!((0.0..=1.0).contains(&verdict.p_value), "{verdict:?}");
    if let Input::Text(text) = input {
        let length = text.chars().count();
        for chars in explained.tokens.into_iter().map(|it| it.chars.unwrap()) {
            assert!(chars.start <= chars.end && chars.end <= length, "{text:?}");
        }
    }
}
