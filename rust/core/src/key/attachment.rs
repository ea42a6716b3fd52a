//! A file that a key pins by its SHA-256, so that no later change to it can change the key.

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::fields::Fields;
use crate::limits::MAX_ATTACHMENT_BYTES;
use crate::text::read_bytes;
use crate::{Error, Result};

/// The names of one kind of attachment.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub(super) noun: &'static str,
    pub(super) path_field: &'static str,
    pub(super) digest_field: &'static str,
    /// Follows the key file's stem in the name of the copy beside it.
    pub(super) suffix: &'static str,
}

/// Where a key's attachment is.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// In the file that the key names, relative to this folder.
    Folder(&'a Path),
    Memory(&'a [u8]),
}

#[derive(Clone)]
pub(super) struct Attachment {
    pub(super) kind: Kind,
    pub(super) bytes: Arc<[u8]>,
}

impl Attachment {
    /// Reads the file `name`, and pins it in `fields`. `parse` gives the bytes to keep and pin.
    pub(super) fn read<T>(
        fields: &mut Fields,
        kind: Kind,
        source: Source<'_>,
        name: &str,
        parse: impl FnOnce(Vec<u8>) -> Result<(Vec<u8>, T)>,
    ) -> Result<(Self, T)> {
        let pinned: Option<String> = fields.optional(kind.digest_field)?;
        let (path, bytes) = match source {
            Source::Memory(bytes) => (name.into(), bytes.to_vec()),
            Source::Folder(folder) => {
                let path = folder.join(name);
                if pinned.is_some() && !path.exists() {
                    return Err(Error::Key(format!(
                        "its {} {} is missing; put it beside the key file",
                        kind.noun,
                        path.display()
                    )));
                }
                let bytes = read_bytes(&path, "the file", MAX_ATTACHMENT_BYTES)?;
                (path, bytes)
            }
        };
        let (bytes, parsed) = parse(bytes).map_err(|error| error.in_file(&path))?;
        // Saving these bytes would make a key that never loads.
        if bytes.len() > MAX_ATTACHMENT_BYTES {
            let (what, limit) = ("the copy that the key keeps", MAX_ATTACHMENT_BYTES);
            return Err(Error::TooLarge { what, limit }.in_file(&path));
        }
        let digest = hex::encode(Sha256::digest(&bytes));
        if pinned.is_some_and(|pinned| !pinned.eq_ignore_ascii_case(&digest)) {
            return Err(Error::Key(format!(
                "{} is damaged, or is not the {} that this key was made with: its SHA-256 \
                 differs. Restore the copy that was saved with the key",
                path.display(),
                kind.noun
            )));
        }
        fields.restate(kind.digest_field, digest);

        let bytes = bytes.into();
        Ok((Self { kind, bytes }, parsed))
    }
}
