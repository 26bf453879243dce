/// Bans each token whose bit is not set. It has a bug: logits beyond the mask's last word stay allowed.
pub fn apply_mask(logits: &mut [f32], mask: &[u32]) {
    for (chunk, word) in logits.chunks_mut(32).zip(mask) {
        for (bit, logit) in chunk.iter_mut().enumerate() {
            if word >> bit & 1 == 0 {
                *logit = f32::NEG_INFINITY;
            }
        }
    }
}
