//! The fields of the schemes that serving engines mark with: SynthID and Gumbel-max.

use std::sync::Arc;

use super::fields::{Fields, invalid, within};
use super::keying::{context_width, device, integer};
use crate::Result;
use crate::limits::{MAX_CONTEXT_WIDTH, MAX_LAYERS, MAX_TABLE_SIZE};
use crate::schemes::{Graded, Sglang, SynthId, SynthIdSettings, TableSettings, Vllm};

fn share(name: &str, value: f64) -> Result<f64> {
    match value {
        0.0..=1.0 => Ok(value),
        _ => Err(invalid(name, "from 0 to 1")),
    }
}

pub(super) fn vllm(fields: &mut Fields, secret: &str) -> Result<Arc<dyn Graded>> {
    let alpha = fields.optional("alpha")?;
    Ok(Arc::new(Vllm::new(
        integer("secret", secret)?,
        alpha.map(|alpha| share("alpha", alpha)).transpose()?,
        context_width(fields, 4)?,
    )))
}

pub(super) fn sglang(fields: &mut Fields, secret: &str) -> Result<Arc<dyn Graded>> {
    let second: Option<String> = fields.optional("secret_b")?;
    Ok(Arc::new(Sglang::new(
        integer("secret", secret)?,
        second.map(|it| integer("secret_b", &it)).transpose()?,
        share("mixing", fields.or("mixing", 0.5)?)?,
        context_width(fields, 4)?,
    )))
}

pub(super) fn synthid(fields: &mut Fields, has_table: bool) -> Result<Arc<dyn Graded>> {
    let cure = "give one for each layer, as SynthID's `keys`; `wmrs keygen` makes them";
    let secrets: Vec<String> = fields.required("secrets", cure)?;
    if !(1..=MAX_LAYERS).contains(&secrets.len()) {
        return Err(invalid(
            "secrets",
            format_args!("1 to {MAX_LAYERS} numbers"),
        ));
    }
    let secrets = secrets.iter().map(|it| Ok(integer("secrets", it)? as i64));
    let ngram_len = fields.or("ngram_len", 5)?;
    let is_weighted = match fields.or("statistic", "mean".to_owned())?.as_str() {
        "mean" => false,
        "weighted_mean" => true,
        _ => return Err(invalid("statistic", "\"mean\" or \"weighted_mean\"")),
    };
    let mut table = || -> Result<_> {
        Ok(TableSettings {
            size: within(
                "table_size",
                fields.or("table_size", 65536)?,
                2..=MAX_TABLE_SIZE,
            )?,
            seed: integer("table_seed", &fields.or("table_seed", "0".to_owned())?)?,
            device: device(fields)?,
        })
    };
    Ok(Arc::new(SynthId::new(SynthIdSettings {
        table: has_table.then(&mut table).transpose()?,
        secrets: secrets.collect::<Result<_>>()?,
        ngram_len: within("ngram_len", ngram_len, 2..=MAX_CONTEXT_WIDTH as u32)? as usize,
        history: fields.or("history", 1024_u32)? as usize,
        eos_id: fields.optional("eos_id")?,
        is_weighted,
    })))
}
