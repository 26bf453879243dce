//! What the parts of a request hold, for edits that are the same wherever a value stands.

use logitmus_protocol::Real;
use logitmus_protocol::request::{Logits, Parameter, Part, Processor, ScriptedModel};

/// The parameters of every row of a model, the default row's last.
fn of_model(model: &mut ScriptedModel) -> Vec<Parameter<'_>> {
    let rows = model.rows.iter_mut().map(|row| &mut row.logits).chain([&mut model.default]);
    rows.flat_map(|row| row.parameters_mut()).collect()
}

fn of_chain(chain: &mut [Processor]) -> Vec<Parameter<'_>> {
    chain.iter_mut().flat_map(Processor::parameters_mut).collect()
}

/// The parameters of the rows, processors, constraint, calls or source of draws in a part. A part that is
/// itself rows of logits, or tokens that may be left out, is given as such.
pub fn of(part: Part<'_>) -> Vec<Parameter<'_>> {
    use Part::*;
    match part {
        Model(model) => of_model(model),
        Draft(draft) => draft.iter_mut().flat_map(|draft| of_model(&mut draft.model)).collect(),
        Processors(chain) => of_chain(chain),
        RowProcessors(chains) => chains.iter_mut().flat_map(|chain| of_chain(chain)).collect(),
        Constraint(constraint) => constraint.iter_mut().flat_map(|it| it.parameters_mut()).collect(),
        RowConstraints(rows) => rows.iter_mut().flatten().flat_map(|it| it.parameters_mut()).collect(),
        NeededConstraint(constraint) => constraint.parameters_mut(),
        Random(random) => random.iter_mut().map(|it| it.parameter_mut()).collect(),
        Script(calls) => calls.iter_mut().map(|call| call.parameter_mut()).collect(),
        Logits(self::Logits::Rows(rows)) | LogitRows(rows) => {
            rows.iter_mut().map(Parameter::Logits).collect()
        }
        Logits(self::Logits::Positions(rows)) => rows.iter_mut().flatten().map(Parameter::Logits).collect(),
        Eos(tokens) | Prefix(tokens) | Then(tokens) => vec![Parameter::Tokens(tokens)],
        StopSequences(sequences) => vec![Parameter::Sequences(sequences)],
        Text(text) => text.iter_mut().map(|text| Parameter::Tokens(&mut text.special)).collect(),
        Logprobs(top) => top.iter_mut().map(Parameter::Length).collect(),
        VocabSize(_) | Prompts(_) | Histories(_) | Pad(_) | BeamWidth(_) | NumReturn(_) | MaxNewTokens(_)
        | MinNewTokens(_) | LengthPenalty(_) | EarlyStopping(_) | StopStrings(_) | Vocabulary(_)
        | Count(_) | Tree(_) | Trees(_) | Columns(_) | Masks(_) | MaskWords(_) | Indices(_)
        | IgnoreEos(_) | Fill(_) | DiversityRate(_) | BeamGroups(_) | DiversityPenalty(_) => Vec::new(),
    }
}

/// Every logit that is written in a part.
pub(crate) fn logits(part: Part<'_>) -> Vec<&mut Real> {
    let values = of(part).into_iter().flat_map(|parameter| match parameter {
        Parameter::Logits(values) => values.iter_mut().collect(),
        Parameter::Fill(value) => vec![value],
        Parameter::TokenValues(pairs) => pairs.iter_mut().map(|(_, value)| value).collect(),
        _ => Vec::new(),
    });
    values.collect()
}
