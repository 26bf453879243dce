use super::*;
use crate::show;

fn differs(old: Snapshot, new: Snapshot) -> bool {
    let stored = old.whole.unwrap();
    new.first_change(&stored.lines, &stored.numbers).is_some()
}

fn changes<T: ToString>(old: &[T], new: &[T]) -> bool {
    let of = |lines: &[T]| Snapshot::new(lines.iter().map(T::to_string).collect(), 1e-3);
    differs(of(old), of(new))
}

#[test]
fn real_numbers_may_move_within_the_noise_and_ids_may_not() {
    assert!(!changes(&["[2, 7] eos -0.25690"], &["[2, 7] eos -0.25710"]));
    assert!(changes(&["[2, 7] eos -0.25690"], &["[2, 7] eos -0.26000"]));
    assert!(changes(&["token 100000"], &["token 100001"]));
    assert!(changes(&["[2, 7] eos -0.25690"], &["[2, 7] eos nan"]));
    assert!(changes(&["[2, 7] eos"], &["[2, 7] eos -0.25690"]));
}

#[test]
fn any_one_of_many_lines_may_hold_the_change() {
    let line =
        |token: usize, shift: f32| format!("token {token}: {}", show::real(token as f32 / 99.0 + shift));
    let stored = Vec::from_iter((0..100).map(|token| line(token, 0.0)));
    assert_eq!(Snapshot::new(stored.clone(), 0.0).whole.unwrap().lines.len(), MOST_LINES);
    assert!(!changes(&stored, &Vec::from_iter((0..100).map(|token| line(token, -9e-4)))));
    for token in 0..100 {
        for other in [line(token, 2e-3), line(token, f32::NAN), line(token + 100, 0.0)] {
            let mut now = stored.clone();
            now[token] = other;
            assert!(changes(&stored, &now), "{}", now[token]);
        }
    }
}

#[test]
fn the_hidden_middle_of_a_long_list_counts() {
    let lines =
        |absent: u32| [format!("node 0: lacks {}", show::set((0..99).filter(|&token| token != absent)))];
    assert!(changes(&lines(40), &lines(41)) && !changes(&lines(40), &lines(40)));
    let [kept] = &Snapshot::new(lines(40).into(), 0.0).lines[..] else { panic!("one line is kept") };
    assert!(kept.contains(" 11, (74 more), 87, "), "format 1 has no digest of a list: {kept}");
}

#[test]
fn the_order_of_outputs_is_no_change_but_their_number_is() {
    let stored = ["output 0: [1] at -1.00000", "output 1: [2] at -1.00000"];
    assert!(!changes(&stored, &["output 0: [2] at -1.00000", "output 1: [1] at -1.00010"]));
    assert!(changes(&stored, &["output 0: [3] at -1.00000", "output 1: [1] at -1.00000"]));
    assert!(!changes(&["output 2: [1] before [9]"], &["output 2: [2] before [9]"]));
    assert!(changes(&["output 2: [1] before [9]"], &["output 2: [1] before [8]"]));
    assert!(changes(&["output 0: nan"], &["output 0: nan", "output 1: nan"]));
    assert!(changes(&["[1]", "[1]", "[2]"], &["[1]", "[2]", "[2]"]));
    assert!(!changes(&["[1] -9.99999", "[1] -2.00000"], &["[1] -2.00000", "[1] -10.00001"]));
}

#[test]
fn an_error_keeps_every_number_but_addresses_and_process_ids() {
    let changes = |pattern: &str, old: &str, new: &str| {
        differs(Snapshot::of_error(pattern.replace('%', old)), Snapshot::of_error(pattern.replace('%', new)))
    };
    for pattern in [
        "bad state (pid=%)",
        "PID: % is gone",
        "process % died",
        "Process id % died",
        "worker_pid %",
        "worker % died",
        "thread 'main' (%) panicked",
        "==%==ERROR: AddressSanitizer",
        "cannot read /proc/%/maps",
        "[%] Aborted",
    ] {
        assert!(!changes(pattern, "812", "40961"), "{pattern}");
    }
    assert!(!changes("<object object at %>", "0x7f3a5c0e4b60", "0x55d0c8a1"));
    assert!(!changes(
        "request %",
        "123e4567-e89b-12d3-a456-426614174000",
        "00000000-1111-2222-3333-444444444444"
    ));
    for pattern in ["index % is out of range", "shape [%]", "invalid %", "flags 0x%", "signal: %"] {
        assert!(changes(pattern, "812", "40961"), "{pattern}");
    }
}

#[test]
fn format_1_keeps_its_lines_and_its_digest() {
    let lines = |last: &str| (0..40).map(|index| format!("node {index}")).chain([last.into()]).collect();
    let stored = Snapshot::new(lines("[1] -1.00000"), 0.0).lines;
    assert_eq!(stored[14..], ["node 14", "and 26 more lines, digest 08a123796fb0"]);
    assert_eq!(Snapshot::new(lines("[1] -9.00000"), 0.0).first_change_in_format_1(&stored), None);
    assert!(Snapshot::new(lines("[2] -1.00000"), 0.0).first_change_in_format_1(&stored).is_some());
}
