//! The scan's readers, and marking records in place. The first byte picks the format.
#![no_main]

use std::io::{self, Cursor};
use std::ops::Range;

use wmrs::Input;
use wmrs::scan::{Bytes, Chunk, ChunkReader, Fields, Format, Source};
use wmrs_fuzz::{MARKERS, spelled};

fn chunks(content: &[u8], format: Format, range: Range<u64>, field: &str) -> Vec<Chunk> {
    let content = content.to_vec();
    let open = Box::new(move |at: u64| -> io::Result<Bytes> {
        let rest = content.get(at as usize..).unwrap_or_default();
        Ok(Box::new(Cursor::new(rest.to_vec())))
    });
    let source = Source {
        format,
        open,
        range,
    };
    ChunkReader::new(vec![source], field).collect()
}

fn texts(chunks: &[Chunk], field: &str) -> Vec<Option<String>> {
    let fields = Fields {
        text: field.into(),
        text_is_ids: false,
        carried: vec!["id".into(), "m.0".into()],
    };
    let mut texts = Vec::new();
    for table in chunks.iter().map(|chunk| chunk.parse(&fields)) {
        texts.extend(table.documents().map(|document| match document {
            Ok(Input::Text(text)) => Some(text.to_owned()),
            _ => None,
        }));
    }
    texts
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, content @ ..] = data else { return };
    let (format, field) = [
        (Format::Jsonl, "text"),
        (Format::Jsonl, "m.1.text"),
        (Format::Csv, "text"),
        (Format::Tsv, "text"),
        (Format::Wet, "text"),
        (Format::Text, "text"),
    ][usize::from(choice % 6)];
    let words = spelled(content);
    let content = if *choice < 128 {
        content
    } else {
        words.as_bytes()
    };
    let whole = chunks(content, format, 0..u64::MAX, field);
    let expected = texts(&whole, field);
    if whole.iter().any(|it| it.pieces[0].is_damaged) || format == Format::Text {
        return;
    }

    // A scan that stops and resumes reads each record once.
    let mut halves = chunks(content, format, 0..content.len() as u64 / 2 + 1, field);
    if let Some(end) = halves.last().unwrap().pieces.last().unwrap().end {
        halves.extend(chunks(content, format, end..u64::MAX, field));
    }
    assert_eq!(texts(&halves, field), expected);

    // Marking a record in place is marking its text.
    let pieces = whole.iter().flat_map(|chunk| &chunk.pieces);
    for (piece, marker) in pieces.zip(&*MARKERS).filter(|_| format != Format::Wet) {
        let (records, marked) = (piece.records(), piece.marked_records(field, marker));
        for (((_, old), new), text) in records.zip(marked).zip(&expected) {
            let Some(text) = text.as_ref().filter(|_| !old.starts_with(b"\xef\xbb\xbf")) else {
                continue;
            };
            let file = [piece.header(), &new].concat();
            let reread = texts(&chunks(&file, format, 0..u64::MAX, field), field);
            assert_eq!(reread, [Some(marker.mark(text))]);
        }
    }
});
