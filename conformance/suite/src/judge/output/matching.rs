//! Gives each of several names a token of its own, where a name may fit several.

use std::collections::{HashMap, HashSet, VecDeque};

use logitmus_protocol::Token;

#[derive(Default)]
pub(super) struct Matching {
    /// The token of each name so far.
    pub tokens: Vec<Token>,
    options: Vec<Vec<Token>>,
    owners: HashMap<Token, usize>,
}

impl Matching {
    /// Gives a new name the first of its options that is free. If none is, earlier names move to others of theirs.
    /// False if that frees none.
    pub(super) fn add(&mut self, options: Vec<Token>) -> bool {
        let new = self.options.len();
        self.options.push(options);
        // For each name that might move, the name that would take its token.
        let (mut displaced_by, mut seen) = (HashMap::new(), HashSet::new());
        let mut queue = VecDeque::from([new]);
        while let Some(mut name) = queue.pop_front() {
            if let Some(&(mut token)) = self.options[name].iter().find(|it| !self.owners.contains_key(it)) {
                while name != new {
                    self.owners.insert(token, name);
                    token = std::mem::replace(&mut self.tokens[name], token);
                    name = displaced_by[&name];
                }
                self.owners.insert(token, new);
                self.tokens.push(token);
                return true;
            }
            for token in self.options[name].iter().filter(|&&token| seen.insert(token)) {
                displaced_by.insert(self.owners[token], name);
                queue.push_back(self.owners[token]);
            }
        }
        self.options.pop();
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_names_move_until_no_token_is_left() {
        let mut matching = Matching::default();
        assert!(matching.add(vec![3, 2]) && matching.add(vec![2, 1]) && matching.add(vec![3]));
        assert_eq!(matching.tokens, [2, 1, 3]);
        assert!(!matching.add(vec![1, 2, 3]));
    }
}
