//! Which of several broken rules is named first: one whose break would explain the other's.

use logitmus_protocol::Rule;

use super::Finding;

fn explains(cause: Rule, effect: Rule) -> bool {
    use Rule::*;
    let is_a_selection =
        matches!(effect, BeamBestCandidates | BeamFinishers | BeamPoolKeepsBest | BeamStopTest);
    match cause {
        // It is named only where the same rows pass apart. Which draws belong to a row is the narrower rule.
        BatchIndependent => !matches!(effect, SampleDraw | SampleIndependent),
        // Beams are selected by their sums.
        BeamScoreIsFrozen => is_a_selection,
        // The softmax of a row without a candidate is NaN.
        BeamDiesAlone => matches!(effect, BeamPoolKeepsBest | BeamStopTest | NumbersNoNan),
        BeamFinishers => matches!(effect, BeamPoolKeepsBest | BeamStopTest),
        StopNothingAfterEos => effect == StopFinishReason,
        // A mask that lets any token through lets EOS through.
        ConstraintOutputObeys => is_a_selection || effect == ConstraintEosAtMembers,
        // A row or a mask in the wrong place is wrong where it is, too.
        TreeLiveRow => effect == TreeDeadRow,
        MaskBansUnsetBits => effect == MaskTouchesNothingElse,
        MaskFillsItsRow => {
            matches!(
                effect,
                MaskAllowedNext | MaskAccept | MaskRollback | ConstraintEosAtMembers | TreePaddingBits
            )
        }
        _ => false,
    }
}

/// Moves each finding ahead of the first one that it would explain.
pub(crate) fn order(findings: &mut [Finding]) {
    let rule = |finding: &Finding| Rule::from_id(&finding.rule);
    for later in 1..findings.len() {
        let Some(cause) = rule(&findings[later]) else { continue };
        let effect =
            findings[..later].iter().position(|it| rule(it).is_some_and(|effect| explains(cause, effect)));
        findings[effect.unwrap_or(later)..=later].rotate_right(1);
    }
}
