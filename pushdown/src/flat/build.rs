//! Explores a machine that leaves some rules to the stack, and then finds the mask of each of its states.

use std::sync::Arc;

use logitmus_bnf::{Bnf, Symbol};
use rustc_hash::FxHashMap;

use super::{MOST_BYTES, MOST_STATES, Move, Pushdown, State, TooLarge, calls, check};
use crate::lists::Interner;
use crate::machine::{DEAD, Exits, Machine, Walker};
use crate::mask::{self, Mask};
use crate::network::{Network, Slot, rule_of};
use crate::{Lexicon, Markers, Room};

/// What a column reads.
#[derive(Clone, Copy)]
enum Column {
    Byte(u8),
    /// A token that is named or not, and whether it has bytes.
    Token(Option<u32>, bool),
}

struct Builder {
    machine: Machine,
    columns: Vec<Column>,
    /// The machine's state for each of ours, which come after those of the markers.
    found: Vec<u32>,
    first: usize,
    numbers: FxHashMap<u32, u32>,
    /// For each called rule, the cells that begin it.
    openings: FxHashMap<u32, Vec<u32>>,
    moves: Interner<Move>,
    pushes: Interner<u32>,
}

impl Pushdown {
    /// Compiles a grammar that starts after the markers. `eos` are the ids that may not come before them.
    pub fn new(bnf: &Bnf, lexicon: &Arc<Lexicon>, markers: &Markers, eos: &[u32]) -> Result<Self, TooLarge> {
        let network = Arc::new(Network::new(bnf));
        let mut named = Vec::from_iter(network.slots.iter().filter_map(Slot::named_token));
        named.extend(&markers.tokens);
        named.sort_unstable();
        named.dedup();
        let mut columns = Vec::from_iter(network.classes.iter().map(|&byte| Column::Byte(byte)));
        let token_columns = (!named.is_empty()).then_some(columns.len());
        if token_columns.is_some() {
            let own = |&token: &u32| Column::Token(Some(token), !lexicon.spellings.get(token).is_empty());
            columns.extend([false, true].map(|has_bytes| Column::Token(None, has_bytes)));
            columns.extend(named.iter().map(own));
        }

        let mut builder = Builder::new(bnf, &network, columns, markers.count())?;
        let mut cells = Vec::from_iter((0..markers.count()).flat_map(|state| builder.wait(markers, state)));
        let waiting = State { returns: markers.may_end.into(), reads: 1, ..State::default() };
        let mut states = vec![waiting; markers.count()];
        while let Some(&state) = builder.found.get(states.len() - markers.count()) {
            let row = builder.row(state, cells.len())?;
            let returns = builder.machine.is_match(state);
            let reads = !returns || row.iter().any(|&cell| cell != 0);
            states.push(State { returns: returns.into(), reads: reads.into(), ..State::default() });
            cells.extend(row);
        }
        let mut pushdown = Self {
            states,
            cells,
            columns: builder.columns.len(),
            byte_columns: network.class_of,
            token_columns,
            named,
            moves: builder.moves.lists,
            pushes: builder.pushes.lists,
            masks: Vec::new(),
            words: lexicon.words(),
            open: Default::default(),
        };
        pushdown.settle(&builder.machine, &builder.found, lexicon, eos)?;
        Ok(pushdown)
    }

    /// Fills in the masks and the open tokens. `found` has the machine's states for the last of ours.
    fn settle(
        &mut self,
        cut: &Machine,
        found: &[u32],
        lexicon: &Arc<Lexicon>,
        eos: &[u32],
    ) -> Result<(), TooLarge> {
        let mut whole = Machine::new(cut.network.clone(), Vec::new(), Room::default().states);
        let (mut walker, mut open) = (Walker::new(lexicon.clone()), Interner::default());
        let mut exits = Exits { follow: self.bytes_after_a_pop(), tokens: Vec::new() };
        let mut rows = FxHashMap::from_iter([(Mask::Few([].into()), 0)]);
        self.masks = vec![0; self.words];
        let first = self.states.len() - found.len();
        for (index, state) in self.states.iter_mut().enumerate() {
            exits.tokens.clear();
            let settled = if let Some(own) = index.checked_sub(first) {
                let state = whole.adopt(cut, found[own]);
                walker.mask(&mut whole, state, Some(&mut exits))
            } else {
                let ordinary = (0..lexicon.spellings.count() as u32).filter(|token| !eos.contains(token));
                Mask::of_tokens(&mut ordinary.collect(), self.words)
            };
            state.settled = *rows.entry(settled).or_insert_with_key(|settled| {
                let start = self.masks.len();
                self.masks.resize(start + self.words, 0);
                settled.write(&mut self.masks[start..]);
                (start / self.words) as u32
            });
            let settled = &self.masks[state.settled as usize * self.words..];
            exits.tokens.retain(|&token| !mask::contains(settled, token));
            exits.tokens.sort_unstable();
            state.open = open.number(&exits.tokens);
            check(
                "the size in bytes of the grammar's masks",
                4 * self.masks.len() + open.bytes(),
                MOST_BYTES,
            )?;
        }
        self.open = open.lists;
        Ok(())
    }

    fn bytes_after_a_pop(&self) -> [bool; 256] {
        let mut is_read = vec![false; self.columns];
        for &state in &self.pushes.items {
            let row = &self.cells[state as usize * self.columns..];
            is_read.iter_mut().zip(row).for_each(|(is_read, &cell)| *is_read |= cell != 0);
        }
        self.byte_columns.map(|column| is_read[usize::from(column)])
    }
}

impl Builder {
    fn new(bnf: &Bnf, network: &Arc<Network>, columns: Vec<Column>, first: usize) -> Result<Self, TooLarge> {
        let called = calls::choose(bnf, network);
        let mut rules = Vec::from_iter((0..bnf.rules as u32).filter(|&rule| called[rule as usize]));
        let machine = Machine::new(network.clone(), called, usize::MAX);
        let (found, numbers, openings, moves, pushes) = Default::default();
        let mut builder = Self { machine, columns, found, first, numbers, openings, moves, pushes };
        let start = builder.machine.start();
        builder.number(start);
        // A rule can begin only with calls of lower groups.
        rules.sort_by_key(|&rule| network.rules[rule as usize].group);
        for rule in rules {
            let state = builder.machine.enter(rule);
            let row = builder.row(state, 0)?;
            builder.openings.insert(rule, row);
        }
        Ok(builder)
    }

    fn number(&mut self, state: u32) -> u32 {
        *self.numbers.entry(state).or_insert_with(|| {
            self.found.push(state);
            (self.first + self.found.len() - 1) as u32
        })
    }

    /// The cells of a state before the markers. It reads tokens whole, and no bytes.
    fn wait(&mut self, markers: &Markers, state: usize) -> Vec<u32> {
        let cell = |column: &Column| match *column {
            Column::Byte(_) => 0,
            Column::Token(token, _) => {
                let top = markers.follow(state, token.unwrap_or(u32::MAX)) as u32;
                self.moves.number(&[Move { pushed: 0, top }])
            }
        };
        self.columns.iter().map(cell).collect()
    }

    /// The cells of one of the machine's states, which come after so many others.
    fn row(&mut self, state: u32, earlier: usize) -> Result<Vec<u32>, TooLarge> {
        let calls = self.calls(state);
        let (mut row, mut moves) = (Vec::with_capacity(self.columns.len()), Vec::new());
        let mut previous = (DEAD, 0);
        for column in 0..self.columns.len() {
            let next = match self.columns[column] {
                Column::Byte(byte) => self.machine.step(state, byte),
                Column::Token(token, has_bytes) => self.machine.read_whole(state, token, has_bytes),
            };
            if next != previous.0 || !calls.is_empty() {
                moves.clear();
                moves.extend((next != DEAD).then(|| Move { pushed: 0, top: self.number(next) }));
                for (rule, after) in &calls {
                    for &Move { pushed, top } in self.moves.lists.get(self.openings[rule][column]) {
                        let pushed = [after.as_slice(), self.pushes.lists.get(pushed)].concat();
                        moves.push(Move { pushed: self.pushes.number(&pushed), top });
                    }
                }
                moves.sort_unstable();
                moves.dedup();
                previous = (next, self.moves.number(&moves));
                let cells = earlier + self.openings.len() * self.columns.len();
                let bytes = 4 * cells + self.moves.bytes() + self.pushes.bytes();
                check("the size in bytes of the grammar's moves", bytes, MOST_BYTES)?;
            }
            row.push(previous.1);
        }
        check("the number of the grammar's states", self.first + self.found.len(), MOST_STATES)?;
        check("the size in bytes of the grammar's states", self.machine.bytes(), MOST_BYTES)?;
        Ok(row)
    }

    /// The rules that a state calls, each with the state to push meanwhile. A tail call pushes none.
    fn calls(&mut self, state: u32) -> Vec<(u32, Option<u32>)> {
        let awaited = |slot: u32| match self.machine.network.slots[slot as usize] {
            Slot::Expect(symbol, _) => rule_of(&symbol),
            _ => None,
        };
        let mut rules =
            Vec::from_iter(self.machine.items(state).iter().filter_map(|item| awaited(item.slot)));
        rules.sort_unstable();
        rules.dedup();
        let with_return = |rule| {
            let after = self.machine.read(state, |symbol| symbol == Symbol::Rule(rule));
            let only_returns = self.machine.is_match(after) && self.machine.items(after).len() == 1;
            (rule, (!only_returns).then(|| self.number(after)))
        };
        rules.into_iter().map(with_return).collect()
    }
}
