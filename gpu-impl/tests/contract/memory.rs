//! How much device memory a search and a constraint hold.

use logitmus_cuda::{BeamConfig, BeamStepper};
use logitmus_oracle::request::Processor;

use crate::common::{UNCHECKED, device};
use crate::trie;

const VOCAB: usize = 151_936;

#[test]
fn a_search_needs_under_a_tenth_of_its_logits_even_in_half_precision() {
    let device = device(UNCHECKED);
    let penalty = vec![Processor::RepetitionPenalty { penalty: 1.2 }];
    for processors in [Vec::new(), penalty] {
        let mut config = BeamConfig::new(VOCAB, 128, 128);
        (config.eos, config.processors) = (vec![0], processors);
        config.constraint = Some(trie(&device, vec![vec![1]], VOCAB, &[0]));
        let bytes = BeamStepper::new(&device, &config, &[vec![1; 128]]).unwrap().device_bytes();
        println!("{bytes} bytes with {:?}", config.processors);
        assert!(bytes < 128 * VOCAB * 2 / 10, "{bytes} bytes");
    }
}

#[test]
fn only_a_node_with_many_children_gets_a_mask() {
    const IDS: u32 = 20_000;
    let ids = (0..IDS).map(|id| vec![id % 5000, id, 7]).collect();
    let edges = 5000 + 2 * IDS as usize;
    let (table, root_mask) = (8 * edges + 8 * (edges + 1) + 4, 2 * VOCAB.next_multiple_of(1024) / 8);
    assert_eq!(trie(&device(UNCHECKED), ids, VOCAB, &[]).device_bytes(), table + root_mask);
}
