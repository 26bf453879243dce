//! What the C and Python interfaces share: one beam step, tree masker and matcher over both implementations.
