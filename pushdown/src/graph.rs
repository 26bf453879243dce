//! The strongly connected components of a graph, by Tarjan's algorithm without recursion.

use crate::lists::Lists;

/// For each node, the number of its component. No edge leads to a higher number.
pub(crate) fn components(edges: &Lists<u32>) -> Vec<u32> {
    const NONE: u32 = u32::MAX;
    let mut component = vec![NONE; edges.count()];
    // A node's place in `open` serves as its index, and `lowest` is the earliest place that it reaches.
    let (mut lowest, mut open, mut path) = (vec![NONE; edges.count()], Vec::new(), Vec::new());
    let mut found = 0;
    for start in 0..edges.count() as u32 {
        let mut entering = (lowest[start as usize] == NONE).then_some(start);
        loop {
            if let Some(node) = entering.take() {
                lowest[node as usize] = open.len() as u32;
                path.push((node as usize, open.len(), edges.get(node)));
                open.push(node);
            }
            let Some((node, place, rest)) = path.last_mut() else { break };
            match rest.first() {
                Some(&next) if lowest[next as usize] == NONE => entering = Some(next),
                Some(&next) => {
                    if component[next as usize] == NONE {
                        lowest[*node] = lowest[*node].min(lowest[next as usize]);
                    }
                    *rest = &rest[1..];
                }
                None => {
                    if lowest[*node] as usize == *place {
                        open.drain(*place..).for_each(|member| component[member as usize] = found);
                        found += 1;
                    }
                    path.pop();
                }
            }
        }
    }
    component
}
