//! Reads environment variables as people type them.

use std::env;

use oxload_text::Escaped;

use crate::output;

/// The value of the variable `name`. One that is unset or blank is `None`; so is one that `parse`
/// refuses, with a warning that says what was `expected`.
pub fn read<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let raw = env::var_os(name)?;
    // Docker's `--env-file` keeps the quotes.
    let is_padding = |c: char| c.is_whitespace() || c == '"' || c == '\'';
    let text = raw.to_string_lossy().trim_matches(is_padding).to_ascii_lowercase();
    if text.is_empty() {
        return None;
    }
    let value = parse(&text);
    if value.is_none() {
        output::warn(format_args!(
            "{name}='{}' is ignored: expected {expected}",
            Escaped(raw.as_encoded_bytes())
        ));
    }
    value
}

fn parse_integer(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok()?.try_into().ok(),
        None => text.parse().ok(),
    }
}

fn parse_word(text: &str) -> Option<bool> {
    match text {
        "true" | "on" | "yes" => Some(true),
        "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// A number of bytes, which may have a fraction if it has a unit. Units are binary.
fn parse_size(text: &str) -> Option<i64> {
    parse_integer(text).or_else(|| {
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let shift = match unit.trim_start() {
            "b" => return parse_integer(number),
            "k" | "kb" | "kib" => 10,
            "m" | "mb" | "mib" => 20,
            "g" | "gb" | "gib" => 30,
            _ => return None,
        };
        let bytes = (number.parse::<f64>().ok()? * f64::from(1 << shift)).ceil();
        (bytes < i64::MAX as f64).then_some(bytes as i64)
    })
}

/// A count, in decimal or hexadecimal.
pub fn count<T: TryFrom<i64>>(name: &str) -> Option<T> {
    read(name, "a count such as 16", |text| parse_integer(text)?.try_into().ok())
}

/// On or off. Any number but 0 is on, as LLVM's debug levels are.
pub fn switch(name: &str) -> Option<bool> {
    read(name, "1 or 0", |text| parse_word(text).or_else(|| Some(parse_integer(text)? != 0)))
}

/// A set of bits, where -1 and `on` are all of them.
pub fn mask(name: &str) -> Option<u32> {
    read(name, "a sum of bits, or -1 for all", |text| {
        let bits = parse_integer(text).or_else(|| Some(-i64::from(parse_word(text)?)))?;
        u32::try_from(bits).or(i32::try_from(bits).map(i32::cast_unsigned)).ok()
    })
}

/// A size in bytes: `65536`, `64K`, `64 MB`, `1.5GiB`.
pub fn size<T: TryFrom<i64>>(name: &str) -> Option<T> {
    read(name, "a size such as 65536 or 64K", |text| parse_size(text)?.try_into().ok())
}
