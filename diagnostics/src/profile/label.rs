//! How regions are told apart, and what they are called.

use std::fmt::{self, Display, Formatter};

use oxload_core::Text;
use oxload_core::image::KernelName;
use oxload_core::kernel::Kernel;
use oxload_core::mapping::Construct;
use oxload_text::{Demangled, Escaped, Site};

use crate::report::bytes_of;

/// What stands for the construct in a call of a copying routine.
pub const ROUTINE: &str = "omp_target_memcpy";

/// Identifies a region by addresses, which are valid while its library is loaded.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    /// `None` for `omp_target_memcpy` and its relatives.
    construct: Option<Construct>,
    site: Text,
    kernel: Text,
}

impl Key {
    pub const ROUTINE: Self = Self { construct: None, site: Text::NONE, kernel: Text::NONE };

    pub fn new(construct: Construct, site: Text, kernel: Option<&Kernel>) -> Self {
        let kernel = kernel.map_or(Text::NONE, |kernel| kernel.name().into());
        Self { construct: Some(construct), site, kernel }
    }

    /// Whether its data moves as a side effect of mapping, rather than on request.
    pub fn maps(self) -> bool {
        !matches!(self.construct, None | Some(Construct::Update))
    }
}

/// A region's name as owned text, which outlives its library. Without `-g`, only kernels have a
/// source location.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub construct: &'static str,
    pub function: Option<String>,
    pub line: Option<u32>,
    pub file: Option<String>,
    pub kernel: Option<String>,
}

impl Label {
    /// `key` must be of a construct that is in progress.
    pub fn new(key: Key) -> Self {
        let (site, kernel) = (bytes_of(key.site).and_then(Site::parse), bytes_of(key.kernel));
        let (function, line) = match (kernel.map(KernelName::split), site) {
            (Some(KernelName::Region(region)), _) => (Some(region.parent), Some(region.line)),
            (_, Some(site)) => {
                (Some(site.function), String::from_utf8_lossy(site.line).parse().ok())
            }
            _ => (kernel, None),
        };
        Self {
            construct: match key.construct {
                Some(Construct::Target) => "target",
                Some(Construct::Enter) => "enter data",
                Some(Construct::Exit) => "exit data",
                Some(Construct::Update) => "update",
                None => ROUTINE,
            },
            function: function.map(|name| Demangled(name).to_string()),
            line,
            file: site.map(|site| Escaped(site.file).to_string()),
            kernel: kernel.map(|name| Escaped(name).to_string()),
        }
    }
}

impl Display for Label {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.construct)?;
        self.function.iter().try_for_each(|function| write!(f, " in {function}"))?;
        self.line.iter().try_for_each(|line| write!(f, " @ {line}"))
    }
}

impl Label {
    /// As it displays, in `width` characters: a long name loses its arguments, and then its start.
    pub fn fitted(&self, width: usize) -> String {
        let whole = self.to_string();
        let excess = whole.chars().count().saturating_sub(width);
        let Some(function) = self.function.as_deref().filter(|_| excess != 0) else { return whole };
        let room = function.chars().count().saturating_sub(excess);
        let mut short = without_arguments(function);
        while short.chars().count() > room {
            // Whole scopes go first, and then letters.
            let rest = short.trim_start_matches('.');
            let Some(first) = rest.chars().next() else { break };
            short =
                format!("..{}", rest.split_once("::").map_or(&rest[first.len_utf8()..], |it| it.1));
        }
        Self { function: Some(short), ..self.clone() }.to_string()
    }
}

/// A C++ name without its return type, and without what is in brackets.
fn without_arguments(name: &str) -> String {
    let (mut kept, mut depth) = (String::new(), 0_u32);
    let name = name.replace(" const", "");
    for character in name.chars() {
        match (character, depth) {
            ('<' | '(', _) => depth += 1,
            ('>' | ')', 1..) => depth -= 1,
            (' ', 0) => kept.clear(),
            (_, 0) => kept.push(character),
            _ => {}
        }
    }
    if kept.ends_with("::operator") && name.contains("operator()") { kept + "()" } else { kept }
}
