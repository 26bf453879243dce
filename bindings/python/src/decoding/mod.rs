//! The beam step, the tree masker and the matchers. `_native.pyi` has their types.

mod beam;
mod constraint;
mod errors;
mod input;
mod matcher;
mod output;
mod stream;
mod tree;
mod values;

use pyo3::prelude::*;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<beam::BeamStepper>()?;
    module.add_class::<beam::Hypothesis>()?;
    module.add_class::<constraint::Constraint>()?;
    module.add_class::<constraint::Vocabulary>()?;
    module.add_class::<matcher::Matcher>()?;
    module.add_class::<matcher::Matchers>()?;
    module.add_class::<output::View>()?;
    module.add_class::<tree::TreeMasker>()?;
    module.add("DecodingError", module.py().get_type::<errors::DecodingError>())
}
