//! One finding, and its forms as text and as JSON.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::sync::Arc;

use oxload_core::{Text, Variable};
use oxload_text::{Demangled, Escaped, Site};
use serde_json::{Value, json};

use crate::fault::{Frame, region_of};
use crate::output::Page;
use crate::report::{bytes_of, name_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    OutOfBounds,
    Uninitialized,
    StaleOnDevice,
    StaleOnHost,
    NoEffect,
    HostRange,
    Fault,
}

impl Kind {
    pub const NAMES: [&str; 7] = [
        "out-of-bounds",
        "uninitialized",
        "stale-on-device",
        "stale-on-host",
        "no-effect",
        "host-range",
        "fault",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// A place in the source. Its strings are copies, with control characters escaped.
#[derive(Default, PartialEq, Eq)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u64>,
}

impl Place {
    /// That of a construct. Without `-g`, a kernel's name still tells its function and line.
    pub fn of_construct(site: Text, kernel: Text) -> Self {
        if let Some(site) = bytes_of(site).and_then(Site::parse) {
            return Self {
                function: Some(Demangled(site.function).to_string()),
                file: Some(Escaped(site.file).to_string()),
                line: str::from_utf8(site.line).ok().and_then(|line| line.parse().ok()),
            };
        }
        let region = bytes_of(kernel).and_then(region_of);
        Self {
            function: region.map(|region| Demangled(region.parent).to_string()),
            file: None,
            line: region.map(|region| region.line.into()),
        }
    }

    pub fn of_frame(frame: Option<&Frame>) -> Self {
        let source = frame.and_then(|frame| frame.source.as_ref());
        Self {
            function: frame.map(|it| {
                Demangled(it.region().map_or(&it.function, |region| region.parent)).to_string()
            }),
            file: source.map(|source| Escaped(&source.file).to_string()),
            line: source.map(|source| source.line),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.function.as_deref().unwrap_or("an unknown place"))?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, " at {file}:{line}"),
            (None, Some(line)) => write!(f, " at line {line}"),
            _ => Ok(()),
        }
    }
}

/// A mapped section, a global, or the memory of `omp_target_alloc`.
pub struct Section {
    pub name: Option<String>,
    pub address: usize,
    pub bytes: usize,
    /// The construct that mapped it.
    pub place: Option<Arc<Place>>,
}

impl Section {
    pub fn new(Variable { begin, bytes, name }: Variable, place: Option<Arc<Place>>) -> Arc<Self> {
        let name = name_of(name).map(|name| name.to_string());
        Arc::new(Self { name, address: begin, bytes, place })
    }

    /// The name without its subscripts.
    pub fn variable(&self) -> Option<&str> {
        let name = self.name.as_deref()?;
        Some(name.find(['[', '(']).filter(|&at| at > 0).map_or(name, |at| &name[..at]))
    }
}

impl Display for Section {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => f.write_str(name),
            None => write!(f, "the {} bytes at {:#x}", self.bytes, self.address),
        }
    }
}

/// The words of one kind of mistake. In each, `{}` stands for the section.
#[derive(Clone, Copy)]
pub struct Mistake {
    pub kind: Kind,
    pub message: &'static str,
    pub fix: &'static str,
}

#[derive(Clone)]
pub struct Finding {
    pub mistake: Mistake,
    /// Whether it is certain. Otherwise it is a note.
    pub is_error: bool,
    pub section: Option<Arc<Section>>,
    /// The first to the last byte concerned, counted from the start of the section.
    pub bytes: Option<Range<isize>>,
    /// What was done at each place. The first is where the mistake showed.
    pub places: Vec<(&'static str, Arc<Place>)>,
}

impl Mistake {
    pub fn error(self, section: &Arc<Section>, bytes: Range<isize>) -> Finding {
        let (section, bytes) = (Some(section.clone()), Some(bytes));
        Finding { mistake: self, is_error: true, section, bytes, places: Vec::new() }
    }
}

/// Offsets within a section, as a finding has them.
pub fn signed(offsets: &Range<usize>) -> Range<isize> {
    offsets.start.cast_signed()..offsets.end.cast_signed()
}

impl Finding {
    pub fn at(mut self, role: &'static str, place: &Arc<Place>) -> Self {
        self.places.push((role, place.clone()));
        self
    }

    /// Makes it a note, unless it `is_certain`.
    pub fn certain_if(self, is_certain: bool) -> Self {
        Self { is_error: is_certain, ..self }
    }

    /// Whether both are of one kind, and about one clause.
    pub fn is_about_the_same(&self, other: &Self) -> bool {
        fn clause(finding: &Finding) -> Option<impl PartialEq> {
            let section = finding.section.as_ref()?;
            Some((section.name.as_ref().ok_or(section.bytes), &section.place))
        }
        self.mistake.kind == other.mistake.kind && clause(self) == clause(other)
    }

    pub fn repeats(&self, other: &Self) -> bool {
        (self.mistake.message, self.is_error) == (other.mistake.message, other.is_error)
            && self.is_about_the_same(other)
            && self.places.first() == other.places.first()
    }

    pub fn all_places(&self) -> impl Iterator<Item = (&'static str, &Place)> {
        let mapped = self.section.iter().filter_map(|it| Some(("mapped", &**it.place.as_ref()?)));
        self.places.iter().map(|(role, place)| (*role, &**place)).chain(mapped)
    }

    pub fn lacks_names(&self) -> bool {
        self.section.as_ref().is_some_and(|it| it.name.is_none() && it.place.is_some())
    }

    fn message(&self) -> String {
        let section = self.section.as_ref().map(ToString::to_string);
        self.mistake.message.replace("{}", &section.unwrap_or_default())
    }

    fn fix(&self) -> String {
        let name = self.section.as_ref().and_then(|section| section.name.as_deref());
        self.mistake.fix.replace("{}", name.unwrap_or("..."))
    }

    pub fn headline(&self) -> String {
        format!("{} [{}]", self.message(), self.mistake.kind.name())
    }

    pub fn write_details(&self, page: &mut Page) {
        if let (Some(section), Some(Range { start, end })) = (&self.section, &self.bytes) {
            let (last, size) = (end - 1, section.bytes);
            page.detail(format_args!("bytes: {start} to {last} of a section of {size}"));
        }
        self.all_places().for_each(|(role, place)| page.detail(format_args!("{role}: {place}")));
        page.detail(format_args!("fix: {}", self.fix()));
    }

    pub fn to_json(&self, count: u64) -> Value {
        let place = |(role, Place { function, file, line }): (_, &Place)| json!({ "role": role, "function": function, "file": file, "line": line });
        let section = self.section.as_deref();
        json!({
            "kind": self.mistake.kind.name(),
            "severity": if self.is_error { "error" } else { "note" },
            "message": self.message(),
            "variable": section.and_then(Section::variable),
            "section": section.map(|it| {
                json!({ "name": it.name, "address": format!("{:#x}", it.address), "bytes": it.bytes })
            }),
            "bytes": self.bytes.as_ref().map(|it| json!({ "first": it.start, "last": it.end - 1 })),
            "places": self.all_places().map(place).collect::<Vec<_>>(),
            "fix": self.fix(),
            "count": count,
        })
    }
}
