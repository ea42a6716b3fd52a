//! The fields of a `lexical` key.

use super::attachment::{Attachment, Kind, Source};
use super::fields::{Fields, invalid};
use crate::lexical::{ENGLISH, ENGLISH_NAME, Lexical, Lexicon, Sections};
use crate::text::decode;
use crate::{Error, Result};

const LEXICON: Kind = Kind {
    noun: "lexicon",
    path_field: "lexicon",
    digest_field: "lexicon_sha256",
    suffix: "lexicon.tsv",
};

pub(super) fn read(
    fields: &mut Fields,
    source: Source<'_>,
    secret: &[u8; 32],
) -> Result<(Attachment, Lexical)> {
    fields.fixed("prf_version", 1_u32, "1; a newer key needs a newer wmrs")?;
    let by_context = match fields.or("mode", "group".to_owned())?.as_str() {
        "group" => false,
        "context" => true,
        _ => return Err(invalid("mode", "\"group\" or \"context\"")),
    };
    let sections = Sections {
        synonyms: fields.or("synonyms", true)?,
        spellings: fields.or("spellings", false)?,
    };
    let name = fields.or(LEXICON.path_field, ENGLISH_NAME.to_owned())?;
    let source = match source {
        Source::Folder(_) if name == ENGLISH_NAME => Source::Memory(ENGLISH.as_bytes()),
        other => other,
    };
    // What is pinned is the lexicon as wmrs writes it, which outlives a change of line ends.
    let (attachment, lexicon) = Attachment::read(fields, LEXICON, source, &name, |bytes| {
        let lexicon = Lexicon::parse(&decode(&bytes)?)?.restricted(sections)?;
        Ok((lexicon.text().into_bytes(), lexicon))
    })?;

    let language = match fields.optional::<String>("language")? {
        Some(language) => language.to_lowercase(),
        None if name == ENGLISH_NAME => "en".into(),
        None if !lexicon.may_change_articles() => "und".into(),
        None => {
            return Err(Error::Key(
                "`language` is missing: say which the lexicon is in, such as en or es, since \
                 \"a\" and \"an\" must be repaired in English and left alone elsewhere"
                    .into(),
            ));
        }
    };
    let is_english = matches!(
        language.split(['-', '_']).next(),
        Some("en" | "eng" | "english")
    );
    fields.restate("language", language);
    if is_english && lexicon.has_article() {
        return Err(invalid(
            "lexicon",
            "without \"a\" and \"an\", which marking repairs",
        ));
    }
    Ok((
        attachment,
        Lexical::new(secret, lexicon, by_context, is_english),
    ))
}
