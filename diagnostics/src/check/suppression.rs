//! Rules for findings that the user knows of: `KIND[:VARIABLE][@FILE[:LINE]]`.

use std::env;
use std::path::Path;

use oxload_text::Escaped;

use super::finding::{Finding, Kind, Place};
use crate::output;

const VARIABLE: &str = "OXLOAD_CHECK_SUPPRESS";

/// A part that is `None` matches anything.
pub struct Rule {
    kind: Option<String>,
    variable: Option<String>,
    file: Option<String>,
    line: Option<u64>,
}

/// The rules in the environment. Commas or line ends separate them, and `#` starts a comment.
pub fn rules() -> Vec<Rule> {
    let text = env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
    let rules = text.split(['\n', '\r']).flat_map(|line| line.split('#').next()).flat_map(split);
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}');
    let parse = |rule: &str| {
        Rule::parse(rule).or_else(|| {
            output::warn(format_args!(
                "the suppression '{}' is ignored: expected KIND[:VARIABLE][@FILE[:LINE]], \
                 where KIND is * or one of {}",
                Escaped(rule.as_bytes()),
                Kind::NAMES.join(", "),
            ));
            None
        })
    };
    let rules = rules.map(|rule| rule.trim_matches(is_padding)).filter(|rule| !rule.is_empty());
    rules.filter_map(parse).collect()
}

/// Splits at commas, but for those in a Fortran section such as `u(:,1)`.
fn split(line: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    line.split(move |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    })
}

impl Rule {
    fn parse(text: &str) -> Option<Self> {
        let (subject, place) = text.split_once('@').unwrap_or((text, ""));
        let (kind, variable) = subject.split_once(':').unwrap_or((subject, ""));
        let (file, line) = place.rsplit_once(':').unwrap_or((place, ""));
        let part =
            |text: &str| Some(text.trim().to_owned()).filter(|it| !matches!(&**it, "" | "*"));
        let kind = part(&kind.to_ascii_lowercase().replace('_', "-").replace("ised", "ized"));
        let line = part(line).map(|line| line.parse()).transpose().ok()?;
        let is_known = kind.as_deref().is_none_or(|kind| Kind::NAMES.contains(&kind));
        is_known.then(|| Self { kind, variable: part(variable), file: part(file), line })
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        let section = finding.section.as_deref();
        let names = section.map(|it| [it.variable(), it.name.as_deref()]).unwrap_or_default();
        let is_there = |place: &Place| {
            let path = Path::new(place.file.as_deref().unwrap_or_default());
            self.file.as_ref().is_none_or(|file| path.ends_with(file))
                && self.line.is_none_or(|line| place.line == Some(line))
        };
        self.kind.as_ref().is_none_or(|kind| kind == finding.mistake.kind.name())
            && self.variable.as_deref().is_none_or(|variable| names.contains(&Some(variable)))
            && finding.all_places().any(|(_, place)| is_there(place))
    }
}
