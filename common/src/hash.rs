//! The hash behind seeded rows and the test model's echoes.

/// MurmurHash3's 32-bit finaliser.
pub(crate) fn mix(mut value: u32) -> u32 {
    value = (value ^ value >> 16).wrapping_mul(0x85EB_CA6B);
    value = (value ^ value >> 13).wrapping_mul(0xC2B2_AE35);
    value ^ value >> 16
}
