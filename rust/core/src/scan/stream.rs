//! A file's bytes, decompressed and in UTF-8, with a window for the records being cut from them.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// An open file.
pub type Bytes = Box<dyn Read + Send>;

const READ_SIZE: usize = 128 << 10;

struct Counted(Bytes, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}

/// Whether a file that starts with `head` can be entered at any byte of its text.
pub(super) fn is_plain(head: &[u8]) -> bool {
    let is_utf16 =
        encoding_rs::Encoding::for_bom(head).is_some_and(|(found, _)| found != encoding_rs::UTF_8);
    compression(head).is_none() && !is_utf16
}

enum Compression {
    Gzip,
    Zstd,
}

fn compression(head: &[u8]) -> Option<Compression> {
    match head {
        [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        // The second is a skippable frame, with which parallel compressors start.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Some(Compression::Zstd)
        }
        _ => None,
    }
}

pub(super) fn head(file: &mut Bytes) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(4).read_to_end(&mut head)?;
    Ok(head)
}

pub(super) struct Stream {
    bytes: Bytes,
    stored_bytes: Arc<AtomicU64>,
    pub(super) is_compressed: bool,
    pub(super) window: Vec<u8>,
    /// The place in the stream at which the window starts.
    pub(super) offset: u64,
    /// Set once nothing more can be read. What came before a failure is still in the window.
    pub(super) end: Option<io::Result<()>>,
}

impl Stream {
    /// A plain file that was opened at `offset`.
    pub(super) fn plain(file: Bytes, offset: u64) -> Self {
        let stored_bytes = Arc::new(AtomicU64::new(offset));
        let bytes = Box::new(Counted(file, stored_bytes.clone()));
        Self {
            bytes,
            stored_bytes,
            is_compressed: false,
            window: Vec::new(),
            offset,
            end: None,
        }
    }

    /// Any file, from its start.
    pub(super) fn new(mut file: Bytes, transcode: bool) -> io::Result<Self> {
        let head = head(&mut file)?;
        let (compression, is_plain) = (compression(&head), is_plain(&head));
        let mut stream = Self::plain(Box::new(Cursor::new(head).chain(file)), 0);
        stream.is_compressed = compression.is_some();
        let buffered = |bytes| -> Box<dyn BufRead + Send> {
            Box::new(BufReader::with_capacity(READ_SIZE, bytes))
        };
        stream.bytes = match compression {
            Some(Compression::Gzip) => {
                Box::new(flate2::bufread::MultiGzDecoder::new(buffered(stream.bytes)))
            }
            Some(Compression::Zstd) => {
                Box::new(zstd::Decoder::with_buffer(buffered(stream.bytes))?)
            }
            None => stream.bytes,
        };
        if transcode && !is_plain {
            stream.bytes = Box::new(
                DecodeReaderBytesBuilder::new()
                    .utf8_passthru(true)
                    .build(stream.bytes),
            );
        }
        Ok(stream)
    }

    /// How far into the file, as it is stored, reading has come.
    pub(super) fn stored_bytes(&self) -> u64 {
        self.stored_bytes.load(Relaxed)
    }

    pub(super) fn is_empty(&mut self) -> bool {
        self.fill(0);
        self.is_complete() && self.window.is_empty()
    }

    pub(super) fn is_complete(&self) -> bool {
        matches!(self.end, Some(Ok(())))
    }

    /// Widens the window by at least `wanted` bytes, unless the stream ends first.
    pub(super) fn fill(&mut self, wanted: usize) {
        let wanted = wanted.max(READ_SIZE);
        if self.end.is_none() {
            match self
                .bytes
                .by_ref()
                .take(wanted as u64)
                .read_to_end(&mut self.window)
            {
                Ok(count) if count == wanted => {}
                outcome => self.end = Some(outcome.map(drop)),
            }
        }
    }

    /// Takes the window's first `count` bytes.
    pub(super) fn take(&mut self, count: usize) -> Vec<u8> {
        self.offset += count as u64;
        let mut rest = Vec::with_capacity(if self.end.is_none() {
            count.min(2 << 20) + 2 * READ_SIZE
        } else {
            0
        });
        rest.extend(&self.window[count..]);
        self.window.truncate(count);
        std::mem::replace(&mut self.window, rest)
    }

    fn drop_front(&mut self, count: usize) {
        self.offset += count as u64;
        self.window.drain(..count);
    }

    pub(super) fn skip_to(&mut self, offset: u64) {
        loop {
            self.drop_front(
                offset
                    .saturating_sub(self.offset)
                    .min(self.window.len() as u64) as usize,
            );
            if self.offset >= offset || self.end.is_some() {
                return;
            }
            self.fill(0);
        }
    }

    /// Skips to the next line that starts with `start`. Returns false on passing `give_up_at`.
    pub(super) fn skip_to_line(&mut self, start: &[u8], give_up_at: u64) -> bool {
        let marker = [b"\n", start].concat();
        while self.offset < give_up_at {
            match (memchr::memmem::find(&self.window, &marker), &self.end) {
                (Some(at), _) => self.drop_front(at + 1),
                (None, Some(_)) => self.drop_front(self.window.len()),
                (None, None) => {
                    self.drop_front(self.window.len().saturating_sub(start.len()));
                    self.fill(0);
                    continue;
                }
            }
            return true;
        }
        false
    }
}
