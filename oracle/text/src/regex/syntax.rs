//! Reading a pattern, within limits that keep the reading itself quick.

use regex_syntax::ast::{self, Ast, ClassSetBinaryOp, ClassSetItem, Flag};
use regex_syntax::hir::{Hir, translate::Translator};

use crate::{TextError, limits};

const NARROW_RANGE: u32 = 256;

pub(super) fn parse(pattern: &str) -> Result<Hir, TextError> {
    if pattern.len() > limits::PATTERN_BYTES {
        return Err(TextError::over_limit("the pattern's length in bytes", limits::PATTERN_BYTES));
    }
    let ast =
        ast::parse::ParserBuilder::new().nest_limit(limits::NESTING as u32).build().parse(pattern).map_err(
            |error| {
                let unplaced = match error.kind() {
                    ast::ErrorKind::NestLimitExceeded(_) => TextError::over_limit("nesting", limits::NESTING),
                    ast::ErrorKind::DecimalInvalid => TextError::over_limit("the repetition count", u32::MAX),
                    cause => TextError::invalid(cause),
                };
                unplaced.at(pattern, error.span().start.offset)
            },
        )?;
    ast::visit(&ast, FoldingCost::default())?;
    let hir = Translator::new()
        .translate(pattern, &ast)
        .map_err(|error| TextError::invalid(error.kind()).at(pattern, error.span().start.offset))?;
    if hir.properties().look_set().contains_word_unicode() {
        return Err(TextError::invalid(
            r"Unicode word boundaries are not supported; (?-u:\b) is the ASCII one",
        ));
    }
    Ok(hir)
}

/// Ignoring case in a class visits each of its characters, and none of the library's limits covers that.
#[derive(Default)]
struct FoldingCost {
    ignores_case: bool,
    wide_classes: usize,
}

impl ast::Visitor for FoldingCost {
    type Output = ();
    type Err = TextError;

    fn finish(self) -> Result<(), TextError> {
        if self.ignores_case && self.wide_classes > limits::FOLDED_CLASSES {
            return Err(TextError::over_limit(
                "the number of wide classes in a pattern with (?i)",
                limits::FOLDED_CLASSES,
            ));
        }
        Ok(())
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), TextError> {
        let flags = match ast {
            Ast::Flags(setting) => Some(&setting.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        self.ignores_case |= flags.and_then(|flags| flags.flag_state(Flag::CaseInsensitive)) == Some(true);
        self.wide_classes += usize::from(matches!(ast, Ast::ClassUnicode(_)));
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), TextError> {
        self.wide_classes += usize::from(match item {
            ClassSetItem::Range(range) => range.end.c as u32 - range.start.c as u32 >= NARROW_RANGE,
            ClassSetItem::Ascii(class) => class.negated,
            ClassSetItem::Unicode(_) | ClassSetItem::Perl(_) | ClassSetItem::Bracketed(_) => true,
            ClassSetItem::Empty(_) | ClassSetItem::Literal(_) | ClassSetItem::Union(_) => false,
        });
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), TextError> {
        self.wide_classes += 1;
        Ok(())
    }
}
