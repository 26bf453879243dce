//! Python's lists, numbers and dicts as ours. A wrong one is refused by the name of its argument.

use std::fmt::Display;

use logitmus_bindings::{Error, Kind, Sequences, Token, Value, limits, parse_json};
use pyo3::prelude::*;
use pyo3::types::{
    IntoPyDict, PyBool, PyBytes, PyCFunction, PyDict, PyFloat, PyInt, PyIterator, PyList, PyString, PyTuple,
};

use super::errors::{OrRaise, exception, released};
use super::input::Input;
use super::stream::Queue;

/// As in a file.
const MAX_NESTING: usize = 64;
const JSON_TYPES: &str = "numbers, strings, lists or dicts";

pub(super) fn wrong_type(name: impl Display, object: &Bound<'_, PyAny>, needed: &str) -> PyErr {
    let given = object.get_type().name().map(|it| it.to_string()).unwrap_or_default();
    exception(object.py(), Error::at(Kind::WrongType, name, format_args!("must be {needed}, not {given}")))
}

pub(super) fn items<'py>(
    name: impl Display,
    object: &Bound<'py, PyAny>,
    needed: &str,
) -> PyResult<Bound<'py, PyIterator>> {
    let is_text = object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>();
    object.try_iter().ok().filter(|_| !is_text).ok_or_else(|| wrong_type(name, object, needed))
}

fn integer(name: impl Display, object: &Bound<'_, PyAny>) -> PyResult<i64> {
    object.extract().map_err(|_| wrong_type(name, object, "an integer of 64 bits"))
}

/// A size, a count or an index.
pub(super) fn natural(py: Python<'_>, name: &str, value: i64) -> PyResult<usize> {
    usize::try_from(value).map_err(|_| Error::invalid(name, format_args!("{value} is negative"))).or_raise(py)
}

/// NumPy's and torch's count too. Their arrays also have `__index__`, but have a length.
pub(super) fn is_integer(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(object.is_instance_of::<PyInt>() || (object.len().is_err() && object.hasattr("__index__")?))
}

/// One integer, or any number of them.
pub(super) fn integers(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Vec<i64>> {
    if is_integer(object)? {
        return Ok(vec![integer(name, object)?]);
    }
    let each = items(name, object, "token ids")?.enumerate().map(|(index, item)| {
        limits::check(name, &[index + 1], limits::CONTEXT).or_raise(object.py())?;
        integer(format_args!("{name}[{index}]"), &item?)
    });
    each.collect()
}

/// One index, or several. A mask of booleans is refused, since it would be read as the indices 0 and 1.
pub(super) fn indices(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
    let plain = if object.hasattr("tolist")? { object.call_method0("tolist")? } else { object.clone() };
    let index = |item: &Bound<'_, PyAny>| {
        if item.is_instance_of::<PyBool>() {
            return Err(wrong_type(name, item, "integers"));
        }
        natural(item.py(), name, integer(name, item)?)
    };
    if is_integer(&plain)? {
        return Ok(vec![index(&plain)?]);
    }
    let each = items(name, &plain, "integers")?.enumerate().map(|(count, item)| {
        limits::check(name, &[count + 1], limits::SEQUENCES).or_raise(object.py())?;
        index(&item?)
    });
    each.collect()
}

pub(super) fn tokens(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Vec<Token>> {
    let token =
        |id: i64| Token::try_from(id).map_err(|_| Error::invalid(name, format_args!("{id} is no token id")));
    integers(name, object)?.into_iter().map(token).collect::<Result<_, _>>().or_raise(object.py())
}

/// The rows of an array, which are read with no loop in Python, or lists of any lengths.
pub(super) fn sequences(name: &'static str, object: &Bound<'_, PyAny>) -> PyResult<Sequences> {
    let py = object.py();
    if Input::is_array(object)? {
        let input = Input::borrow(name, object, Queue::HOST)?;
        let array = input.array();
        // SAFETY: `input` holds the memory.
        return released(py, || unsafe { Sequences::of_matrix(&array) });
    }
    let mut sequences = Sequences::new(name);
    for (row, list) in items(name, object, "a matrix or lists of token ids")?.enumerate() {
        for (index, id) in items(format_args!("{name}[{row}]"), &list?, "a list of token ids")?.enumerate() {
            sequences.push(integer(format_args!("{name}[{row}][{index}]"), &id?)?).or_raise(py)?;
        }
        sequences.end_list().or_raise(py)?;
        py.check_signals()?;
    }
    Ok(sequences)
}

/// The JSON that stands for a value in a request. NumPy's and torch's values count as their lists and numbers.
pub(super) fn json(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Value> {
    nested_json(name, object, 0)
}

/// The same as text, by Python's own writer, so that a float which is not finite is not turned into a string.
pub(super) fn json_text(name: &'static str, object: &Bound<'_, PyAny>) -> PyResult<String> {
    let py = object.py();
    let plain = PyCFunction::new_closure(py, None, None, move |arguments, _| {
        let value = arguments.get_item(0)?;
        if !value.hasattr("tolist")? {
            return Err(wrong_type(name, &value, JSON_TYPES));
        }
        value.call_method0("tolist").map(Bound::unbind)
    })?;
    let options = [("default", plain)].into_py_dict(py)?;
    py.import("json")?.call_method("dumps", (object,), Some(&options))?.extract()
}

fn nested_json(name: &str, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    let py = object.py();
    limits::check(format_args!("{name}: the nesting"), &[depth], MAX_NESTING).or_raise(py)?;
    let inner = |object: &Bound<'_, PyAny>| nested_json(name, object, depth + 1);
    if object.is_none() {
        Ok(Value::Null)
    } else if object.is_instance_of::<PyBool>() {
        object.is_truthy().map(Value::Bool)
    } else if object.is_instance_of::<PyString>() {
        object.extract().map(Value::String)
    } else if object.is_instance_of::<PyInt>() {
        parse_json(name, &py.get_type::<PyInt>().call1((object,))?.to_string()).or_raise(py)
    } else if object.is_instance_of::<PyFloat>() {
        match object.extract::<f64>()? {
            number if number.is_finite() => parse_json(name, &format!("{number:?}")).or_raise(py),
            number => Ok(number.to_string().to_lowercase().into()),
        }
    } else if let Ok(fields) = object.cast::<PyDict>() {
        let field = |pair: Bound<'_, PyAny>| {
            let key = pair.get_item(0)?;
            let key = key
                .extract::<String>()
                .map_err(|_| wrong_type(format_args!("{name}: a key"), &key, "a str"))?;
            Ok((key, inner(&pair.get_item(1)?)?))
        };
        fields.items().iter().map(field).collect::<PyResult<_>>().map(Value::Object)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        object.try_iter()?.map(|item| inner(&item?)).collect::<PyResult<_>>().map(Value::Array)
    } else if object.hasattr("tolist")? {
        inner(&object.call_method0("tolist")?)
    } else if object.hasattr("__fspath__")? {
        inner(&object.call_method0("__fspath__")?)
    } else {
        Err(wrong_type(name, object, JSON_TYPES))
    }
}
