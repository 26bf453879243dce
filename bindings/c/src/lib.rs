//! The beam step, the tree masker and the matcher as a C library.
