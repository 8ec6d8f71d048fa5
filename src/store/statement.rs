//! SQL text and its parameters, independent of the database.

use std::borrow::Cow;

#[derive(Clone)]
pub enum Param {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! param_from {
    ($($kind:ty => $variant:ident),*) => {$(
        impl From<$kind> for Param {
            fn from(value: $kind) -> Self {
                Self::$variant(Some(value.into()))
            }
        }
        impl From<Option<$kind>> for Param {
            fn from(value: Option<$kind>) -> Self {
                Self::$variant(value.map(Into::into))
            }
        }
    )*};
}
param_from!(i64 => Integer, bool => Integer, &str => Text, String => Text, &String => Text, Vec<u8> => Bytes);

/// SQL text of our own, and the values of its `$1`, `$2` and so on.
pub struct Statement {
    pub text: Cow<'static, str>,
    pub params: Vec<Param>,
}

/// `sql!("… $1 … $2", first, second)`.
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::store::statement::Statement { text: $text.into(), params: $crate::store::statement::row![$($param),*] }
    };
}
macro_rules! row {
    ($($param:expr),* $(,)?) => { vec![$($crate::store::statement::Param::from($param)),*] };
}
pub(crate) use {row, sql};

const MAX_ROWS_PER_STATEMENT: usize = 128;

/// Splits `rows` into statements in which `{rows}` is replaced by `($1, $2), ($3, $4)` and so on.
///
/// Without `is_numbered` each placeholder is `?`, because SQLite binds named ones in quadratic time.
pub fn batch_rows(text: &str, rows: Vec<Vec<Param>>, is_numbered: bool) -> impl Iterator<Item = Statement> {
    let mut rows = rows.into_iter();
    std::iter::from_fn(move || {
        let column_count = rows.as_slice().first()?.len();
        // Powers of two keep the number of distinct prepared statements small.
        let row_count = (1 << rows.len().ilog2()).min(MAX_ROWS_PER_STATEMENT);
        let mut placeholders = String::new();
        for index in 0..row_count * column_count {
            placeholders += if index % column_count == 0 { "), (" } else { ", " };
            match is_numbered {
                true => placeholders += &format!("${}", index + 1),
                false => placeholders.push('?'),
            }
        }
        let values = format!("{})", placeholders.trim_start_matches("), "));
        let params = rows.by_ref().take(row_count).flatten().collect();
        Some(Statement { text: text.replace("{rows}", &values).into(), params })
    })
}
