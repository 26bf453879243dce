use std::ops::Range;

/// A list of entries of any type.
pub trait List {
    fn length(&self) -> usize;

    /// Removes as much of `piece` as there is.
    fn remove_piece(&mut self, piece: Range<usize>);

    /// Repeats the entries in turn, until there are `length`.
    fn cycle_to(&mut self, length: usize);
}

impl<T: Clone> List for Vec<T> {
    fn length(&self) -> usize {
        self.len()
    }

    fn remove_piece(&mut self, piece: Range<usize>) {
        let end = piece.end.min(self.len());
        self.drain(piece.start.min(end)..end);
    }

    fn cycle_to(&mut self, length: usize) {
        *self = self.iter().cloned().cycle().take(length).collect();
    }
}
