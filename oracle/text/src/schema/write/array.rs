//! The rules of arrays.

use super::{Writer, bytes, comma_after, one_more};
use crate::grammar::rules::Symbol;
use crate::schema::Result;
use crate::schema::nodes::ENDLESS;
use crate::schema::shape::Shape;

impl<'s> Writer<'s> {
    /// A state is the number of items so far, and the claims that one of the rest must make true.
    pub(super) fn array(&mut self, shape: &Shape<'s>) -> Result<Symbol> {
        let alike_from = shape.prefix_length().max(1) as i128;
        let start = (0, Vec::from_iter(0..shape.some_item.len()));
        self.machine("[", start, |writer, &(count, ref wanted)| {
            let index = count.min(alike_from) as usize;
            let claims = shape.claims_of_item(index);
            if count == shape.high {
                return Ok(Vec::from_iter(wanted.is_empty().then(|| (bytes("]"), None))));
            }
            if count >= alike_from && wanted.is_empty() {
                let item = [bytes(","), vec![Symbol::Rule(writer.value(&claims)?)]].concat();
                let item = writer.rules.choice(vec![item])?;
                let most = if shape.high == ENDLESS { ENDLESS } else { shape.high - count };
                let rest = writer.repeat(item, (shape.low - count).max(0), most)?;
                return Ok(vec![([rest, bytes("]")].concat(), None)]);
            }
            let offered = shape.some_item.iter().enumerate().filter(|(_, (from, _))| *from <= index);
            let offered = Vec::from_iter(offered.map(|(number, &(_, claim))| (number, claim)));
            let onward = writer.settling(&claims, &offered, wanted)?.into_iter().map(|(item, wanted)| {
                (
                    [comma_after(count), vec![item]].concat(),
                    Some((one_more(count, shape, alike_from), wanted)),
                )
            });
            Ok(onward.chain((count >= shape.low && wanted.is_empty()).then(|| (bytes("]"), None))).collect())
        })
    }
}
