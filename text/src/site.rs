//! The compiler's descriptions of constructs and variables.

use core::fmt::{self, Display, Formatter};

use crate::Escaped;

/// `;file;function;line;column;;` for a construct, or `;expression;file;line;column;;` for a
/// variable. Without `-g`, the fields say `unknown`.
fn fields(description: &[u8]) -> Option<[&[u8]; 4]> {
    let mut fields =
        description.strip_prefix(b";")?.strip_suffix(b";;")?.rsplitn(4, |&byte| byte == b';');
    let (column, line, second, first) =
        (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    Some([first, second, line, column])
}

/// Where a construct is in the source. It displays as `file:line:column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site<'a> {
    /// The file's path, as the compiler was given it.
    pub file: &'a [u8],
    /// The enclosing function.
    pub function: &'a [u8],
    /// The line's number.
    pub line: &'a [u8],
    /// The column's number.
    pub column: &'a [u8],
}

impl<'a> Site<'a> {
    /// Reads a construct's description, unless that knows nothing.
    pub fn parse(description: &'a [u8]) -> Option<Self> {
        let [file, function, line, column] = fields(description)?;
        (line != b"0").then_some(Self { file, function, line, column })
    }

    /// Reads a variable's description as LLVM does, into its name and where it was declared. Flang
    /// swaps the name and the file.
    pub fn of_variable(description: &'a [u8]) -> Option<(&'a [u8], Self)> {
        let [name, file, line, column] = fields(description)?;
        (line != b"0").then_some((name, Self { file, function: b"", line, column }))
    }
}

impl Display for Site<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", Escaped(self.file), Escaped(self.line), Escaped(self.column))
    }
}

/// The expression in a variable's description, or a global's bare symbol.
pub fn variable_name(description: &[u8]) -> Option<&[u8]> {
    let Some([first, second, ..]) = fields(description) else { return Some(description) };
    // Flang puts the file first.
    let extension =
        first.rsplit(|&byte| byte == b'.').next().filter(|extension| extension.len() < first.len());
    let is_fortran =
        matches!(extension, Some([b'f' | b'F'] | [b'f' | b'F', b'0'..=b'9', b'0'..=b'9']))
            && !second.contains(&b'.');
    let name = if is_fortran { second } else { first };
    (name != b"unknown" && !name.is_empty()).then_some(name)
}
