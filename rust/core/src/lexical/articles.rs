//! English chooses between "a" and "an" by the next sound, which spelling mostly shows.

use super::lexicon::{Group, Lexicon};

const SILENT_H: [&str; 5] = ["heir", "honest", "honor", "honour", "hour"];
/// Starts that are spoken with a "y" or a "w".
const GLIDES: [&str; 30] = [
    "eu", "ewe", "once", "oneness", "onetime", "ubi", "uk", "unanim", "unary", "unic", "unidir",
    "unif", "unil", "unio", "uniq", "unis", "unit", "univ", "ura", "ure", "uri", "uro", "usa",
    "use", "usi", "usu", "ute", "uti", "uto", "uvu",
];

pub(super) fn is_article(word: &str) -> bool {
    word.eq_ignore_ascii_case("a") || word.eq_ignore_ascii_case("an")
}

/// For a word in lower case.
pub(super) fn takes_an(word: &str) -> bool {
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| word.starts_with(start));
    match word.starts_with(['a', 'e', 'i', 'o', 'u', 'é']) {
        true => word != "one" && !starts_with_any(&GLIDES),
        false => starts_with_any(&SILENT_H),
    }
}

impl Group {
    /// Whether marking English with it could ever call for another article.
    pub(super) fn may_change_articles(&self) -> bool {
        let mut words = self.members.iter().flat_map(|member| &member.forms);
        words.any(|word| takes_an(word) != takes_an(&self.members[0].forms[0]))
    }
}

impl Lexicon {
    pub(crate) fn may_change_articles(&self) -> bool {
        self.groups.iter().any(Group::may_change_articles)
    }

    pub(crate) fn has_article(&self) -> bool {
        self.members()
            .flat_map(|member| &member.forms)
            .any(|word| is_article(word))
    }
}
