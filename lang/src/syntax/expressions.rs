//! The grammar of expressions, by precedence climbing.

use std::mem::discriminant;

use super::ast::{Expr, ExprKind, Link, Operator};
use super::lexer::{self, Token};
use super::parser::Parser;
use crate::error::{Result, require};
use crate::source::Pos;
use crate::tree::{Arithmetic, Comparison};

/// Each binary operator, with its token and how tightly it binds.
const OPERATORS: [(Token, Operator, u8); 19] = [
    (Token::Star, Operator::Arithmetic(Arithmetic::Multiply), 9),
    (Token::Slash, Operator::Arithmetic(Arithmetic::Divide), 9),
    (Token::Percent, Operator::Arithmetic(Arithmetic::Remainder), 9),
    (Token::Plus, Operator::Arithmetic(Arithmetic::Add), 8),
    (Token::Minus, Operator::Arithmetic(Arithmetic::Subtract), 8),
    (Token::Shl, Operator::Arithmetic(Arithmetic::ShiftLeft), 7),
    (Token::Shr, Operator::Arithmetic(Arithmetic::ShiftRight), 7),
    (Token::Ushr, Operator::Arithmetic(Arithmetic::ShiftRightUnsigned), 7),
    (Token::Amp, Operator::Arithmetic(Arithmetic::And), 6),
    (Token::Caret, Operator::Arithmetic(Arithmetic::Xor), 5),
    (Token::Pipe, Operator::Arithmetic(Arithmetic::Or), 4),
    (Token::Equal, Operator::Compare(Comparison::Equal), 3),
    (Token::NotEqual, Operator::Compare(Comparison::NotEqual), 3),
    (Token::Less, Operator::Compare(Comparison::Less), 3),
    (Token::LessOrEqual, Operator::Compare(Comparison::LessOrEqual), 3),
    (Token::Greater, Operator::Compare(Comparison::Greater), 3),
    (Token::GreaterOrEqual, Operator::Compare(Comparison::GreaterOrEqual), 3),
    (Token::AmpAmp, Operator::And, 2),
    (Token::PipePipe, Operator::Or, 1),
];

impl Operator {
    /// Its spelling, in quotes.
    pub fn description(self) -> &'static str {
        OPERATORS.iter().find(|entry| entry.1 == self).map_or("", |entry| entry.0.description())
    }

    /// Whether this may be the next link of a chain that starts with `first`.
    fn continues(self, first: Self) -> bool {
        matches!(
            (first, self),
            (Self::Arithmetic(_), Self::Arithmetic(_)) | (Self::And, Self::And) | (Self::Or, Self::Or)
        )
    }
}

/// Three of a unary operator mean what one does. Each is one byte of source, and would take over a hundred as trees.
fn without_double(kind: ExprKind<'_>) -> ExprKind<'_> {
    let repeated = |outer: &ExprKind<'_>| {
        outer.unary_operand().is_some_and(|inner| discriminant(&inner.kind) == discriminant(outer))
    };
    if !(repeated(&kind) && kind.unary_operand().is_some_and(|second| repeated(&second.kind))) {
        return kind;
    }
    (0..2).fold(kind, |kind, _| match kind {
        ExprKind::Negate(inner) | ExprKind::Not(inner) => inner.kind,
        other => other,
    })
}

impl<'a> ExprKind<'a> {
    fn unary_operand(&self) -> Option<&Expr<'a>> {
        if let Self::Negate(operand) | Self::Not(operand) = self { Some(operand) } else { None }
    }
}

impl<'a> Parser<'a> {
    pub fn expr(&mut self) -> Result<Expr<'a>> {
        self.binary(0)
    }

    /// An expression within another.
    pub fn operand(&mut self) -> Result<Expr<'a>> {
        self.nested(Self::expr)
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Expr<'a>> {
        let mut left = self.cast()?;
        let mut compared = false;
        while let Some(&(_, operator, level)) = OPERATORS.iter().find(|entry| entry.0 == self.token && entry.2 > floor)
        {
            let compares = matches!(operator, Operator::Compare(_));
            require!(!(compared && compares), self.pos, "comparisons do not chain");
            compared = compares;
            let pos = self.advance()?.pos;
            let operand = self.nested(|parser| parser.binary(level))?;
            left = self.extend(left, Link { pos, operator, operand })?;
        }
        Ok(left)
    }

    /// Adds `link` to `left`, which stays as deep as it is if it is a chain of the same family.
    fn extend(&self, left: Expr<'a>, link: Link<'a>) -> Result<Expr<'a>> {
        let (pos, below) = (link.pos, link.operand.height);
        match left.kind {
            ExprKind::Chain(first, mut links) if link.operator.continues(links[0].operator) => {
                links.push(link);
                self.node(pos, below.max(left.height - 1), ExprKind::Chain(first, links))
            }
            _ => self.node(pos, below.max(left.height), ExprKind::Chain(Box::new(left), vec![link])),
        }
    }

    /// Makes an expression whose tallest operand has the height `below`. Postfix operators deepen the tree without
    /// deepening the parser, so the limit is checked here too.
    fn node(&self, pos: Pos, below: u16, kind: ExprKind<'a>) -> Result<Expr<'a>> {
        self.room_for(u32::from(below) + 1, pos)?;
        Ok(Expr { pos, height: below + 1, parenthesised: false, kind })
    }

    fn cast(&mut self) -> Result<Expr<'a>> {
        let mut expr = self.unary()?;
        while self.token == Token::As {
            let pos = self.advance()?.pos;
            let ty = self.ty()?;
            expr = self.node(pos, expr.height, ExprKind::Cast(Box::new(expr), Box::new(ty)))?;
        }
        Ok(expr)
    }

    fn unary(&mut self) -> Result<Expr<'a>> {
        let kind = match self.token {
            Token::Minus => ExprKind::Negate,
            Token::Bang => ExprKind::Not,
            _ => return self.postfix(),
        };
        let pos = self.advance()?.pos;
        let operand = self.nested(Self::unary)?;
        self.node(pos, operand.height, without_double(kind(Box::new(operand))))
    }

    fn postfix(&mut self) -> Result<Expr<'a>> {
        let mut expr = self.primary()?;
        loop {
            let pos = self.pos;
            expr = if self.accept(Token::Dot)? {
                let field = self.expect(Token::Name)?.text;
                self.node(pos, expr.height, ExprKind::Field(Box::new(expr), field))?
            } else if self.accept(Token::OpenBracket)? {
                let index = self.operand()?;
                self.expect(Token::CloseBracket)?;
                self.node(pos, expr.height.max(index.height), ExprKind::Element(Box::new([expr, index])))?
            } else {
                return Ok(expr);
            };
        }
    }

    fn primary(&mut self) -> Result<Expr<'a>> {
        use Token::{False, Name, New, Null, Number, OpenParen, Spawn, String, True};
        let (token, pos) = (self.token, self.pos);
        if !matches!(token, Number | String | True | False | Null | Name | OpenParen | Spawn | New) {
            return Err(self.expected("an expression"));
        }
        let text = self.advance()?.text;
        let leaf = match token {
            Number if text.contains('.') => ExprKind::Float(lexer::float(text, pos)?),
            Number => ExprKind::Int(lexer::integer(text, pos)?),
            String => ExprKind::String(lexer::string(text, pos)?.into()),
            True | False => ExprKind::Bool(token == True),
            Null => ExprKind::Null,
            OpenParen => {
                let inner = self.operand()?;
                self.expect(Token::CloseParen)?;
                return Ok(Expr { parenthesised: true, ..inner });
            }
            Spawn => {
                let name = self.expect(Name)?.text;
                return self.call(pos, name, ExprKind::Spawn);
            }
            New => return self.rest_of_new(pos),
            _ if self.token == OpenParen => return self.call(pos, text, ExprKind::Call),
            _ => ExprKind::Name(text),
        };
        self.node(pos, 0, leaf)
    }

    fn call(
        &mut self,
        pos: Pos,
        name: &'a str,
        kind: fn(&'a str, Box<[Expr<'a>]>) -> ExprKind<'a>,
    ) -> Result<Expr<'a>> {
        let arguments = self.list(Token::OpenParen, Self::operand, Token::CloseParen)?;
        let below = arguments.iter().map(|argument| argument.height).max().unwrap_or(0);
        self.node(pos, below, kind(name, arguments))
    }

    fn rest_of_new(&mut self, pos: Pos) -> Result<Expr<'a>> {
        if self.accept(Token::OpenBracket)? {
            let element = self.ty()?;
            self.expect(Token::Semicolon)?;
            let length = self.operand()?;
            self.expect(Token::CloseBracket)?;
            return self.node(pos, length.height, ExprKind::NewArray(Box::new(element), Box::new(length)));
        }
        let name = self.expect(Token::Name)?.text;
        let field = |parser: &mut Self| Ok((parser.label()?, parser.operand()?));
        let fields = self.list(Token::OpenBrace, field, Token::CloseBrace)?;
        let below = fields.iter().map(|(_, value)| value.height).max().unwrap_or(0);
        self.node(pos, below, ExprKind::NewStruct(name, fields))
    }
}
