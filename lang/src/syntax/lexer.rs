//! Tokens, and the values of literals.

use logos::{Lexer, Logos};

use crate::error::{Result, refuse};
use crate::source::Pos;

/// Declares the tokens that have one spelling, so that the lexer and messages share it.
macro_rules! tokens {
    ($($name:ident $text:tt)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
        #[logos(skip r"[ \t\r\n]+")]
        pub enum Token {
            $(#[token($text)] $name,)*
            #[regex("[A-Za-z_][A-Za-z0-9_]*")]
            Name,
            // These three are scanned by hand, since the generated matcher may recurse for each character.
            #[regex("[0-9]", rest_of_number)]
            Number,
            #[token("\"", rest_of_string)]
            String,
            #[token("//", rest_of_comment)]
            Comment,
            End,
        }

        impl Token {
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("`", $text, "`"),)*
                    Self::Name => "a name",
                    Self::Number => "a number",
                    Self::String => "a string",
                    Self::Comment => "a comment",
                    Self::End => "the end of the file",
                }
            }
        }
    };
}

tokens! {
    Struct "struct" Archived "archived" Volatile "volatile" Global "global" Fn "fn" Weak "weak" Let "let" If "if"
    Else "else" While "while" For "for" In "in" Break "break" Continue "continue" Return "return" True "true"
    False "false" Null "null" Spawn "spawn" New "new" As "as"
    I64 "i64" F64 "f64" Bool "bool" Str "str" I32 "i32" U8 "u8"
    OpenParen "(" CloseParen ")" OpenBrace "{" CloseBrace "}" OpenBracket "[" CloseBracket "]"
    Comma "," Colon ":" Semicolon ";" Dot "." DotDot ".." Arrow "->"
    Assign "=" PlusAssign "+=" MinusAssign "-=" StarAssign "*="
    Plus "+" Minus "-" Star "*" Slash "/" Percent "%" Shl "<<" Shr ">>" Ushr ">>>" Amp "&" Caret "^" Pipe "|"
    Equal "==" NotEqual "!=" Less "<" LessOrEqual "<=" Greater ">" GreaterOrEqual ">=" AmpAmp "&&" PipePipe "||" Bang "!"
}

/// Takes letters too, so that `12ab` is one malformed number.
fn rest_of_number(lexer: &mut Lexer<Token>) {
    let word = |text: &str| text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    lexer.bump(word(lexer.remainder()));
    if let [b'.', b'0'..=b'9', ..] = lexer.remainder().as_bytes() {
        lexer.bump(1 + word(&lexer.remainder()[1..]));
    }
}

/// Fails if the line ends first.
fn rest_of_string(lexer: &mut Lexer<Token>) -> bool {
    let mut escaped = false;
    for (at, byte) in lexer.remainder().bytes().enumerate().take_while(|&(_, byte)| byte != b'\n') {
        if byte == b'"' && !escaped {
            lexer.bump(at + 1);
            return true;
        }
        escaped = byte == b'\\' && !escaped;
    }
    false
}

/// A comment yields no token.
fn rest_of_comment(lexer: &mut Lexer<Token>) -> logos::Skip {
    lexer.bump(lexer.remainder().find('\n').unwrap_or(lexer.remainder().len()));
    logos::Skip
}

/// The value of a number that has no point.
pub fn integer(text: &str, pos: Pos) -> Result<i64> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    let digits = digits.replace('_', "");
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        refuse!(pos, "malformed number `{text}`");
    }
    match u64::from_str_radix(&digits, radix) {
        Ok(value) if radix == 16 || value <= i64::MAX as u64 => Ok(value as i64),
        _ => refuse!(pos, "the integer `{text}` is too large"),
    }
}

/// The value of a number that has a point.
pub fn float(text: &str, pos: Pos) -> Result<f64> {
    let digits = text.replace('_', "");
    match digits.parse() {
        Ok(value) if digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => Ok(value),
        _ => refuse!(pos, "malformed number `{text}`"),
    }
}

/// The value of a string token.
pub fn string(text: &str, pos: Pos) -> Result<String> {
    let mut value = String::new();
    let mut chars = text[1..text.len() - 1].char_indices();
    while let Some((at, c)) = chars.next() {
        value.push(match c {
            '\\' => match chars.next().map(|(_, escape)| escape) {
                Some('n') => '\n',
                Some('t') => '\t',
                Some(escape @ ('\\' | '"')) => escape,
                _ => refuse!(Pos(pos.0 + 1 + at as u32), r#"unknown escape; strings know \n, \t, \\ and \""#),
            },
            _ => c,
        });
    }
    Ok(value)
}
