//! What a translated program writes in place of text, so that no peer needs to know how numbers are printed.
//!
//! A record is a [`Tag`] and a little-endian `i64`. Values pile up until a line takes them from the top, so an argument
//! of `print` may itself print.

use tollgate_lang::tree::Type;

/// The first byte of a record. The support code of each peer knows `Str` and `Call`.
#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    Int = 0,
    /// The bits of an `f64`.
    Float = 1,
    Bool = 2,
    /// That many bytes follow. A null string has -1.
    Str = 3,
    /// A line of that many values, on standard output.
    Out = 4,
    /// Likewise, on standard error.
    Error = 5,
    /// A call of `main` took that many nanoseconds.
    Call = 6,
}

impl Tag {
    const ALL: [Self; 7] = [Self::Int, Self::Float, Self::Bool, Self::Str, Self::Out, Self::Error, Self::Call];

    pub fn of(printed: Type) -> Self {
        match printed {
            Type::F64 => Self::Float,
            Type::Bool => Self::Bool,
            Type::Str => Self::Str,
            _ => Self::Int,
        }
    }
}

/// What a program printed, and how long each call of `main` took.
#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    pub out: String,
    pub error: String,
    pub call_ms: Vec<f64>,
}

/// `None` if the bytes are not whole records.
pub fn decode(mut bytes: &[u8]) -> Option<Transcript> {
    let (mut transcript, mut values) = (Transcript::default(), Vec::new());
    while let Some(&tag) = bytes.split_off_first() {
        let tag = Tag::ALL.into_iter().find(|&known| known as u8 == tag)?;
        let number = i64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
        match tag {
            Tag::Int => values.push(number.to_string()),
            Tag::Float => {
                let float = f64::from_bits(number as u64);
                values.push(format!("{float}{}", if float.fract() == 0.0 { ".0" } else { "" }));
            }
            Tag::Bool => values.push((number != 0).to_string()),
            Tag::Str if number == -1 => values.push("null".to_owned()),
            Tag::Str => values.push(String::from_utf8_lossy(bytes.split_off(..number as usize)?).into_owned()),
            Tag::Out | Tag::Error => {
                let line = values.split_off(values.len().checked_sub(number as usize)?).join(" ");
                let stream = if tag == Tag::Out { &mut transcript.out } else { &mut transcript.error };
                stream.extend([&line, "\n"]);
            }
            Tag::Call => transcript.call_ms.push(number as f64 / 1e6),
        }
    }
    values.is_empty().then_some(transcript)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(tag: Tag, number: i64) -> Vec<u8> {
        [&[tag as u8][..], &number.to_le_bytes()].concat()
    }

    #[test]
    fn a_line_may_be_printed_inside_another() {
        let bytes = [
            record(Tag::Str, 2),
            b"hi".to_vec(),
            record(Tag::Bool, 1),
            record(Tag::Str, -1),
            record(Tag::Error, 2),
            record(Tag::Float, 3f64.to_bits() as i64),
            record(Tag::Int, -4),
            record(Tag::Out, 3),
            record(Tag::Call, 1_500_000),
        ];
        let expected = Transcript { out: "hi 3.0 -4\n".into(), error: "true null\n".into(), call_ms: vec![1.5] };
        assert_eq!(decode(&bytes.concat()), Some(expected));
    }

    #[test]
    fn anything_else_is_refused() {
        let cut_short = record(Tag::Call, 1)[..8].to_vec();
        for bytes in [cut_short, record(Tag::Str, 1), record(Tag::Out, 1), record(Tag::Int, 1), b"a warning".to_vec()] {
            assert_eq!(decode(&bytes), None);
        }
    }
}
