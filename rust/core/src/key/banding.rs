//! The fields of a `bands` key.

use std::sync::Arc;

use super::attachment::{Attachment, Kind, Source};
use super::fields::{Fields, invalid};
use crate::bands::{BandTable, checked_count};
use crate::{Error, Result};

const TABLE: Kind = Kind {
    noun: "band table",
    path_field: "bands",
    digest_field: "bands_sha256",
    suffix: "bands.safetensors",
};

/// Reads the key's table, and settles the fields that follow from it.
pub(super) fn read(
    fields: &mut Fields,
    source: Source<'_>,
) -> Result<Option<(Attachment, Arc<BandTable>)>> {
    fields.fixed("prf_version", 1_u32, "1; a newer key needs a newer wmrs")?;
    fields.fixed("context_width", 2_u32, "2 for bands")?;
    let parse = |bytes: Vec<u8>| BandTable::from_bytes(&bytes).map(|table| (bytes, table));
    let found = match fields.optional::<String>(TABLE.path_field)? {
        Some(name) => Some(Attachment::read(fields, TABLE, source, &name, parse)?),
        None if fields.optional::<String>(TABLE.digest_field)?.is_none() => None,
        None => {
            return Err(Error::Key(
                "`bands` is missing: name the table that this key pins".into(),
            ));
        }
    };
    if let Some((_, table)) = &found {
        let (count, size) = (table.count() as u32, table.bands().len() as u32);
        fields.fixed("band_count", count, &format!("the band table's, {count}"))?;
        fields.fixed("vocab_size", size, &format!("the band table's, {size}"))?;
    }
    let count = fields.or("band_count", 4)?;
    checked_count(count).map_err(|_| invalid("band_count", "2, 4 or 8"))?;
    fields.fixed("gamma", 1.0 / f64::from(count), "1 / `band_count`")?;
    Ok(found.map(|(attachment, table)| (attachment, table.into())))
}

/// Fails if `table` was trained for another tokenizer than the one with this fingerprint.
pub(super) fn check_tokenizer(table: Option<&BandTable>, fingerprint: &str) -> Result<()> {
    match table.and_then(BandTable::tokenizer_fingerprint) {
        Some(trained_for) if trained_for != fingerprint => Err(Error::Tokenizer(
            "the band table was trained for another tokenizer than the key's; give both the same \
             tokenizer.json"
                .into(),
        )),
        _ => Ok(()),
    }
}
