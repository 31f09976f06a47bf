//! Reads environment variables as people type them.

use std::env;

use oxload_core::Settings;
use oxload_core::kernel::Limits;
use oxload_text::Escaped;

use crate::report;

/// The value of the variable `name`. One that is unset or blank is `None`; so is one that `parse`
/// refuses, with a warning that says what was `expected`.
pub fn read<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let raw = env::var_os(name)?;
    let text = raw.to_string_lossy().trim().to_ascii_lowercase();
    if text.is_empty() {
        return None;
    }
    let value = parse(&text);
    if value.is_none() {
        report::warn(format_args!(
            "{name}='{}' is ignored: expected {expected}",
            Escaped(raw.as_encoded_bytes())
        ));
    }
    value
}

fn parse_integer(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// A count, in decimal or hexadecimal.
pub fn count<T: TryFrom<i64>>(name: &str) -> Option<T> {
    read(name, "a whole number", |text| parse_integer(text)?.try_into().ok())
}

/// On or off. Any number but 0 is on, as LLVM's debug levels are.
pub fn switch(name: &str) -> Option<bool> {
    read(name, "1 or 0", |text| match text {
        "true" | "on" | "yes" => Some(true),
        "false" | "off" | "no" => Some(false),
        number => parse_integer(number).map(|number| number != 0),
    })
}

/// A set of bits, where -1 is all of them.
pub fn mask(name: &str) -> Option<u32> {
    read(name, "a whole number", |text| parse_integer(text).map(|bits| bits as u32))
}

/// A size in bytes, with an optional binary unit: `64M`, `64 MB`, `64MiB`.
pub fn size<T: TryFrom<i64>>(name: &str) -> Option<T> {
    read(name, "a size such as 65536 or 64K", |text| {
        let scaled = || {
            let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
            let shift = match unit.trim_start() {
                "b" => 0,
                "k" | "kb" | "kib" => 10,
                "m" | "mb" | "mib" => 20,
                "g" | "gb" | "gib" => 30,
                _ => return None,
            };
            parse_integer(number)?.checked_mul(1 << shift)
        };
        parse_integer(text).or_else(scaled)?.try_into().ok()
    })
}

/// The settings that the core acts on.
pub fn for_core() -> Settings {
    let team_limits = ["OMP_NUM_TEAMS", "OMP_TEAM_LIMIT"].into_iter().filter_map(count::<u32>);
    Settings {
        launch: Limits {
            max_teams: team_limits.filter(|&teams| teams > 0).min().unwrap_or(0),
            max_threads: count("OMP_TEAMS_THREAD_LIMIT").unwrap_or(0),
            min_shared_bytes: size("LIBOMPTARGET_SHARED_MEMORY_SIZE").unwrap_or(0),
        },
        stack_bytes: size("LIBOMPTARGET_STACK_SIZE").unwrap_or(0),
        heap_bytes: size("LIBOMPTARGET_HEAP_SIZE").unwrap_or(0),
        device_debug: mask("LIBOMPTARGET_DEVICE_RTL_DEBUG").unwrap_or(0),
    }
}
