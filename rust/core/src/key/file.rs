//! Key files, and the copies of the tokenizer and any attachment beside them.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::Path;

use toml::Table;

use super::Key;
use super::attachment::Source;
use crate::limits::MAX_KEY_BYTES;
use crate::text::{TokenizerFile, read_file};
use crate::{Error, Result};

const HEADER: &str = "# A wmrs watermark key. Whoever reads it can forge or remove the mark.\n";

impl Key {
    /// Reads a key file, and the tokenizer that it names if that is a file or folder beside it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = read_file(path, "a key file", MAX_KEY_BYTES)?;
        let key = Self::parse(&text, path).map_err(|error| error.in_file(path))?;
        match key
            .unresolved_tokenizer()
            .map(|name| path.with_file_name(name))
        {
            Some(local) if local.exists() => {
                key.with_tokenizer(TokenizerFile::read(&local)?.into())
            }
            _ => Ok(key),
        }
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        // The parser's own report quotes the line, which may be the secret's.
        let mut fields: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = memchr::memchr_iter(b'\n', before).count() + 1;
            Error::Key(format!(
                "line {line} is not TOML of the form `name = \"text\"` or `name = 1`"
            ))
        })?;
        // A file written by hand should have the same id on every load.
        fields.entry("id").or_insert_with(|| stem(path).into());
        Self::read(fields, Source::Folder(path.parent().unwrap_or(path)))
    }

    /// Writes the key, readable by its owner alone, with its tokenizer and attachment beside it.
    /// None of them replaces a file with other content.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let copy_name = format!("{}.tokenizer.json", stem(path));
        let mut fields = self.fields.clone();
        let mut files = Vec::new();
        if self.tokens.tokenizer_name.is_some() || self.tokenizer.is_some() {
            files.push((
                path.with_file_name(&copy_name),
                self.tokenizer_file()?.json().as_bytes(),
                0o644,
            ));
            fields.insert("tokenizer".into(), copy_name.into());
        }
        if let Some(attachment) = &self.attachment {
            let copy_name = format!("{}.{}", stem(path), attachment.kind.suffix);
            files.push((path.with_file_name(&copy_name), &attachment.bytes, 0o600));
            fields.insert(attachment.kind.path_field.into(), copy_name.into());
        }
        let text = format!("{HEADER}{fields}");
        files.push((path.to_owned(), text.as_bytes(), 0o600));

        files.retain(|(path, bytes, _)| !fs::read(path).is_ok_and(|old| old == *bytes));
        if let Some((taken, ..)) = files.iter().rfind(|(path, ..)| path.exists()) {
            let refusal = "exists, and is not replaced: text marked with a lost key can never be \
                           checked. Choose another name";
            return Err(
                Error::Io(std::io::Error::new(ErrorKind::AlreadyExists, refusal)).in_file(taken),
            );
        }
        files.iter().try_for_each(|(path, bytes, mode)| {
            create(path, bytes, *mode).map_err(|error| Error::Io(error).in_file(path))
        })
    }
}

fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn create(path: &Path, bytes: &[u8], mode: u32) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(bytes)
        .and_then(|()| file.sync_all())
        .inspect_err(|_| {
            let _ = fs::remove_file(path);
        })
}
