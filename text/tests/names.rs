//! How names are shown.

use oxload_text::{Demangled, Escaped, Readable, write_kernel_name, write_mangled};

fn region(parent: &str) -> String {
    format!("__omp_offloading_fd02_1a2b_{parent}_l30")
}

#[test]
fn a_region_shows_its_parents_source_name() {
    for (parent, shown) in [
        ("main", "main"),
        ("f", "f"),
        ("step_l2", "step_l2"),
        ("_Z5saxpyIfEvPT_", "void saxpy<float>(float*)"),
        ("_ZN4heat6Solver4stepEv", "heat::Solver::step()"),
        ("_Znonsense", "_Znonsense"),
        ("_QQmain", "main program"),
        ("_QPsaxpy", "saxpy"),
        ("_QFPinner", "inner"),
        ("_QMheatPstep_2d", "heat::step_2d"),
        ("_QMheatSimplFrunPstep", "heat::impl::run::step"),
        ("_QMheatEgrid", "_QMheatEgrid"),
        ("_QheatPstep", "_QheatPstep"),
        ("_QMheatP", "_QMheatP"),
    ] {
        let name = region(parent);
        let expected = format!("omp target in {shown} @ 30 ({name})");
        assert_eq!(Readable(name.as_bytes()).to_string(), expected);
    }
}

#[test]
fn without_a_demangler_the_parent_stays_mangled() {
    let (name, mut text) = (region("_Z1fv"), String::new());
    write_kernel_name(&mut text, name.as_bytes(), write_mangled).unwrap();
    assert_eq!(text, format!("omp target in _Z1fv @ 30 ({name})"));
}

#[test]
fn other_names_are_shown_as_they_are() {
    assert_eq!(Readable(b"f.internalized").to_string(), "f (internalized)");
    assert_eq!(Readable(b"_Z6reporti").to_string(), "_Z6reporti");
}

#[test]
fn no_part_of_a_name_can_steer_a_terminal() {
    assert_eq!(
        Readable(region("a\x1b[2J").as_bytes()).to_string(),
        r"omp target in a\u{1b}[2J @ 30 (__omp_offloading_fd02_1a2b_a\u{1b}[2J_l30)"
    );
    assert_eq!(Readable(b"\r.internalized").to_string(), r"\r (internalized)");
    assert_eq!(
        Escaped("\0\t\u{7f}\u{9b}\u{202e}\u{2066}\u{2028}é'\"".as_bytes()).to_string(),
        r#"\u{0}\t\u{7f}\u{9b}\u{202e}\u{2066}\u{2028}é'""#
    );
    assert_eq!(Escaped(b"a\x9b\xe2\x80").to_string(), r"a\x9b\xe2\x80");
}

#[test]
fn a_name_that_would_expand_without_end_stays_mangled() {
    // Each parameter is a template of the previous one, twice.
    let ids = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".map(char::from);
    let doublings = ids.map(|id| format!("S_IS{id}_S{id}_E"));
    let name = |count: usize| format!("_Z1f1pIiiE{}", doublings[..count].concat());
    assert_eq!(
        Demangled(name(1).as_bytes()).to_string(),
        "f(p<int, int>, p<p<int, int>, p<int, int> >)"
    );
    assert_eq!(Demangled(name(36).as_bytes()).to_string(), name(36));
}
