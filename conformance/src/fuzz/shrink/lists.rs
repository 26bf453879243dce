//! The lists of a request whose length is free.

use logitmus_analysis::leaves;
use logitmus_analysis::list::List;
use logitmus_protocol::Request;
use logitmus_protocol::request::{Parameter, Part};

/// Of a longer list of lists, only the first are entered in one pass.
const MOST_ENTERED: usize = 24;

/// The index of a part, and of a list in it.
pub(super) type Place = (usize, usize);

/// Shows `visit` each list of a part, a list of lists before its entries.
fn each(mut part: Part, visit: &mut dyn FnMut(&mut dyn List)) {
    use Part::*;
    match &mut part {
        Model(model) => visit(&mut model.rows),
        Draft(draft) => draft.iter_mut().for_each(|draft| visit(&mut draft.model.rows)),
        Histories(histories) => nested(histories, visit),
        Processors(chain) => visit(*chain),
        RowProcessors(chains) => nested(chains, visit),
        StopStrings(stops) => visit(*stops),
        Indices(rows) => rows.iter_mut().for_each(|rows| visit(rows)),
        Script(calls) => visit(*calls),
        Trees(trees) => {
            visit(*trees);
            for tree in trees.iter_mut().take(MOST_ENTERED) {
                visit(&mut tree.prompt);
                visit(&mut tree.prefix);
            }
        }
        VocabSize(_) | Prompts(_) | Eos(_) | Pad(_) | BeamWidth(_) | NumReturn(_) | MaxNewTokens(_)
        | MinNewTokens(_) | LengthPenalty(_) | EarlyStopping(_) | Constraint(_) | NeededConstraint(_)
        | RowConstraints(_) | StopSequences(_) | Vocabulary(_) | Random(_) | Count(_) | Prefix(_)
        | Tree(_) | Then(_) | Logits(_) | LogitRows(_) | Columns(_) | Masks(_) | MaskWords(_) | Text(_)
        | Logprobs(_) | IgnoreEos(_) | Fill(_) | DiversityRate(_) | BeamGroups(_) | DiversityPenalty(_) => {}
    }
    leaves::of(part).into_iter().take(MOST_ENTERED).for_each(|parameter| of_parameter(parameter, visit));
}

fn of_parameter(parameter: Parameter, visit: &mut dyn FnMut(&mut dyn List)) {
    use Parameter::*;
    match parameter {
        Tokens(list) | States(list) => visit(list),
        TokenValues(pairs) => visit(pairs),
        Edges(edges) => visit(edges),
        Sequences(lists) => nested(lists, visit),
        Draws(lists) => nested(lists, visit),
        Amount(_) | Length(_) | Rank(_) | Mass(_) | Ratio(_) | Logits(_) | Fill(_) | Seed(_) | State(_)
        | Text(_) | Gbnf(_) => {}
    }
}

fn nested<T: Clone>(lists: &mut Vec<Vec<T>>, visit: &mut dyn FnMut(&mut dyn List)) {
    visit(lists);
    lists.iter_mut().take(MOST_ENTERED).for_each(|list| visit(list));
}

/// Shows `visit` every list, with its place.
pub(super) fn visit_all(request: &mut Request, mut visit: impl FnMut(Place, &mut dyn List)) {
    for (index, part) in request.parts_mut().into_iter().enumerate() {
        let mut seen = 0;
        each(part, &mut |list| {
            visit((index, seen), list);
            seen += 1;
        });
    }
}
