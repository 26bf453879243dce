//! A batch in which some rows have a schema of their own. Each row is judged as the request that it is alone.

use logitmus_analysis::batch;
use logitmus_protocol::reply::{GenerateAnswer, VerifyAnswer};
use logitmus_protocol::request::Part;
use logitmus_protocol::{Answer, Refusal, Request};

use super::Hearing;

impl Hearing<'_> {
    pub(in crate::judge) fn row_by_row(&mut self, request: &Request, answer: &Answer) -> Result<(), Refusal> {
        request.without_schemas().validate()?;
        let answers: Vec<Answer> = match answer {
            Answer::Generate(it) => it
                .outputs
                .iter()
                .map(|row| Answer::Generate(GenerateAnswer::new(vec![row.clone()])))
                .collect(),
            Answer::Verify(it) => {
                it.outputs.iter().map(|row| Answer::Verify(VerifyAnswer::new(vec![row.clone()]))).collect()
            }
            _ => return self.exactly(request, answer),
        };
        if !self.exam.has_length("outputs", answers.len(), request.row_constraints().len()) {
            return Ok(());
        }
        for (row, (own, answer)) in request.row_constraints().iter().zip(&answers).enumerate() {
            let Some(mut alone) = batch::alone(request, row) else { continue };
            for part in alone.parts_mut() {
                match part {
                    Part::Constraint(shared) => shared.clone_from(own),
                    Part::RowConstraints(all) => all.clear(),
                    _ => {}
                }
            }
            let mut hearing = self.aside();
            hearing.examine(&alone, answer)?;
            hearing.exam.findings.iter_mut().for_each(|it| it.place = format!("row {row}, {}", it.place));
            self.exam.absorb(hearing.exam);
        }
        Ok(())
    }
}
