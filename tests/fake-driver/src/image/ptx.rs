//! Reads the target and the kernel declarations of PTX text. The code is not checked.

use std::collections::HashMap;

use super::{Image, Signature};
use crate::error::{INVALID_IMAGE, INVALID_PTX, Result, UNSUPPORTED_PTX, ensure};
use crate::version;

pub fn parse(text: &str, device: u32) -> Result<Image<'_>> {
    let lines = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    let code = lines.collect::<Vec<_>>().join("\n");
    check_version(&code)?;
    ensure(number_after(&code, "sm_").is_some_and(|target| target <= device), INVALID_PTX)?;
    let kernels = code.split(".entry").skip(1).map(kernel).collect::<Option<_>>();
    let kernels = kernels.ok_or(INVALID_PTX)?;
    Ok(Image { bytes: text.as_bytes(), kernels, globals: HashMap::new() })
}

/// Fails if the text is not PTX, or is too new for the driver.
pub fn check_version(text: &str) -> Result {
    let directive = text.split_once(".version").ok_or(INVALID_IMAGE)?.1;
    let stated = number_after(directive, "").zip(number_after(directive, "."));
    ensure(stated.ok_or(INVALID_PTX)? <= version::newest_ptx(), UNSUPPORTED_PTX)
}

/// Reads `name(.param .u64 a, .param .align 8 .b8 b[24]) .maxntid 128 {`.
fn kernel(text: &str) -> Option<(String, Signature)> {
    let (name, rest) = text.split_once('{')?.0.split_once('(')?;
    let (parameters, directives) = rest.split_once(')')?;
    let max_threads = number_after(directives, ".maxntid");
    let mut signature = Signature { max_threads, ..Signature::default() };
    for parameter in parameters.split(".param").skip(1) {
        let bits = [".u", ".s", ".f", ".b"].iter().find_map(|it| number_after(parameter, it))?;
        let bytes = bits / 8 * number_after(parameter, "[").unwrap_or(1);
        // After `.ptr`, an alignment is the pointee's.
        let own_part = parameter.split(".ptr").next()?;
        let alignment = number_after(own_part, ".align").unwrap_or(bits / 8);
        let offset = signature.parameter_bytes().checked_next_multiple_of(alignment as usize)?;
        signature.parameters.push(offset..offset + bytes as usize);
    }
    Some((name.trim().to_owned(), signature))
}

fn number_after(text: &str, prefix: &str) -> Option<u32> {
    let rest = text.split_once(prefix)?.1.trim_start();
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
