//! Refuses references and combinations that go on too long, or for ever, without entering a value.

use super::Reader;
use crate::schema::Result;
use crate::schema::nodes::{Node, NodeId};
use crate::{TextError, limits};

#[derive(Clone, Copy)]
enum Height {
    Unknown,
    Open,
    Known(usize),
}

pub(super) fn check(reader: &Reader) -> Result<()> {
    let mut heights = vec![Height::Unknown; reader.formula.nodes.len()];
    (0..heights.len()).try_for_each(|node| height(reader, node, 0, &mut heights).map(drop))
}

fn height(reader: &Reader, node: NodeId, depth: usize, heights: &mut [Height]) -> Result<usize> {
    let known = if let Height::Known(height) = heights[node] { Some(height) } else { None };
    if depth + known.unwrap_or(0) > limits::SCHEMA_CHAIN {
        let what = "the length of a chain of references and combinations";
        return Err(TextError::over_limit(what, limits::SCHEMA_CHAIN));
    }
    if let Some(height) = known {
        return Ok(height);
    }
    let inner = match &reader.formula.nodes[node] {
        Node::All(inner) | Node::Any(inner) | Node::One(inner, _) => inner,
        Node::Not(inner, _) => std::slice::from_ref(inner),
        Node::Reference(target) if matches!(heights[node], Height::Open) => {
            let why = "it leads back to itself without entering an array or an object";
            return Err(reader.document.unsupported(reader.mentions[target], why));
        }
        Node::Reference(target) => std::slice::from_ref(&reader.formula.subschemas[target]),
        Node::Kinds(_) | Node::For(..) => &[],
    };
    heights[node] = Height::Open;
    let mut greatest = 0;
    for &inner in inner {
        greatest = greatest.max(1 + height(reader, inner, depth + 1, heights)?);
    }
    heights[node] = Height::Known(greatest);
    Ok(greatest)
}
